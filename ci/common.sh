# shellcheck shell=bash
# What the scripts in this folder share. It also works in a bundle, whose root is the build itself.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
if [[ -f $root/CMakeLists.txt ]]; then build=$root/build; else build=$root; fi
# shellcheck disable=SC2034 # the scripts use it
venv=$build/venv
jobs=${THINMM_JOBS:-$(nproc)}

PATH=$build/tools/bin:$PATH
if ! command -v nvcc >/dev/null && [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; then
  PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
fi

# The installation tests build clones of the checkout, and this lets them find its objects in the cache.
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root}
# Packages are installed without bytecode, and the tests' many processes would each compile all that they import.
unset PYTHONDONTWRITEBYTECODE

have() { command -v "$1" >/dev/null; }
say() { printf '== %s\n' "$*"; }
in_bundle() { [[ $build == "$root" ]]; }

die() {
  printf 'ci/%s: %s\n' "${0##*/}" "$*" >&2
  exit 2
}

# Prints the comment at the top of the calling script.
print_help() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# configure PRESET FOLDER: a folder that is already configured keeps its generator and options.
configure() {
  local preset=$1 folder=$2 options log
  read -ra options <<<"${THINMM_CMAKE_ARGS:-}"
  if [[ -f $folder/CTestTestfile.cmake ]]; then
    options=(-B "$folder" "${options[@]}")
  else
    have ccache && options=("-DCMAKE_"{C,CXX,CUDA}"_COMPILER_LAUNCHER=ccache" "${options[@]}")
    options=(--preset "$preset" "${options[@]}")
  fi
  if ! log=$(cmake -S "$root" "${options[@]}" 2>&1); then
    printf '%s\n' "$log" >&2
    die "CMake could not configure $folder"
  fi
}

# compile FOLDER [TARGET]
compile() {
  say "Building in ${1#"$root/"}/"
  cmake --build "$1" --parallel "$jobs" --target "${2:-all}"
}

use_or_build_library() {
  [[ -v THINMM_LIBRARY ]] && return
  configure default "$build"
  compile "$build" thinmm
  export THINMM_LIBRARY=$build/lib/libthinmm.so
}

# uv_install PYTHON PIP_ARGUMENT...: uv unpacks large wheels several times as fast as pip.
uv_install() {
  [[ -x $build/uv/bin/uv ]] || "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --target "$build/uv" uv==0.13.15
  UV_CACHE_DIR=${UV_CACHE_DIR:-$build/uv/cache} "$build/uv/bin/uv" pip install --quiet --python "$@" ||
    die "could not install ${*:2}"
}

built_with_cuda() { grep -qiE '^THINMM_CUDA:BOOL=(on|1|true|yes)$' "$build/CMakeCache.txt"; }

# Names a clang that has libFuzzer's runtime. Those before 16 cannot compile libstdc++'s ranges.
fuzzing_compiler() {
  local compiler version
  for compiler in clang++-22 clang++; do
    version=$("$compiler" -dumpversion 2>/dev/null) || continue
    ((${version%%.*} >= 16)) || continue
    "$compiler" -fsanitize=fuzzer -x c++ -o /dev/null - 2>/dev/null \
      <<<'extern "C" int LLVMFuzzerTestOneInput() { return 0; }' && echo "$compiler" && return
  done
  return 1
}

count_gpus() {
  local visible
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=, read -ra visible <<<"$CUDA_VISIBLE_DEVICES"
    echo "${#visible[@]}"
  else
    nvidia-smi -L 2>/dev/null | grep -c '^GPU' || true
  fi
}

# Describes this machine's GPUs to CTest. Without one, GPU tests still need a slot in which to skip.
write_resource_file() {
  local gpus index entries=''
  gpus=$(count_gpus)
  for ((index = 0; index < gpus || index == 0; ++index)); do entries+="{\"id\": \"$index\", \"slots\": 16},"; done
  printf '{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [%s]}]}\n' "${entries%,}" >"$1"
}

# count_lines PATTERN FILE...: how many lines of the files that exist match.
count_lines() { cat "${@:2}" 2>/dev/null | grep -c -- "$1" || true; }

# run_ctest FOLDER RESULTS [CTEST_OPTION...]: leaves JUnit files in RESULTS and ends with the counts, because CTest
# says "100% tests passed" of tests that were skipped. Fails if no test passed.
run_ctest() {
  local folder=$1 results=$2 status=0 passed failed skipped cases skipped_cases
  mkdir -p "$results/cases"
  rm -f "$results/ctest.xml" "$results"/cases/*.xml
  write_resource_file "$results/gpus.json"
  GTEST_OUTPUT=xml:$results/cases/ ctest --test-dir "$folder" --parallel "$jobs" --output-on-failure --no-tests=error \
    --resource-spec-file "$results/gpus.json" --output-junit "$results/ctest.xml" "${@:3}" || status=1
  passed=$(count_lines '<testcase .*status="run"' "$results/ctest.xml")
  skipped=$(count_lines '<skipped message="SKIP_' "$results/ctest.xml")
  failed=$(($(count_lines '<testcase ' "$results/ctest.xml") - passed - skipped))
  cases=$(count_lines '<testcase ' "$results"/cases/*.xml)
  skipped_cases=$(count_lines '<testcase .*result="skipped"' "$results"/cases/*.xml)
  say "$passed passed, $failed failed, $skipped skipped; of their $cases GoogleTest cases $skipped_cases were skipped"
  if ((passed == 0)); then
    say "No test passed, so nothing was checked"
    status=1
  fi
  return "$status"
}
