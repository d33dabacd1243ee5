#!/usr/bin/env bash
# exports_test.sh LIBRARY HEADERS: the library exports exactly the functions that the C headers declare.
set -euo pipefail
diff <(sed -nE 's/^THINMM_API .*[ *](thinmm_[a-z_]+)\(.*/\1/p' "$2"/thinmm/*.h | sort) \
  <(nm -D --defined-only --format=just-symbols "$1" | sort)
