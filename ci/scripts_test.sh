#!/usr/bin/env bash
# scripts_test.sh SOURCE_FOLDER: tries ci/test, ci/nightly and ci/setup on a mock bundle with mock GPUs, and
# ci/check_includes.py on mock trees.
set -euo pipefail
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle="$work/a bundle"
unset THINMM_REQUIRE_GPU THINMM_DEADLINE "${!CTEST_@}"
export PATH=$bundle/bin:$PATH CUDA_VISIBLE_DEVICES=4,7 THINMM_JOBS=16 CALLS=$work/calls

make_bundle() {
  mkdir -p "$bundle"/{bin,ci,source/support/testing}
  cp "$source"/ci/{common.sh,test,nightly} "$bundle/ci/"
  cp "$source/support/testing/launch" "$bundle/source/support/testing/"
  # Notes its GPU and its arguments, then does as NO_GPU, FAIL and HANG say.
  cat >"$bundle/bin/thinmm" <<'MOCK'
#!/usr/bin/env bash
echo "gpu=$CUDA_VISIBLE_DEVICES $*" >>"$CALLS"
[[ -z ${NO_GPU:-} ]] || exit 3
[[ $1 != mock-perf ]] || { mkdir -p results/timings && touch results/timings/mock.json; }
[[ $* != *${HANG:-never}* ]] || sleep "${HANG_SECONDS:-60}" # a child, as under a sanitizer
[[ $* != *${FAIL:-never}* ]]
MOCK
  chmod +x "$bundle/bin/thinmm"
  ln -s thinmm "$bundle/bin/compute-sanitizer"
  for label in gpu perf; do
    echo "add_test(mock_$label \"$bundle/source/support/testing/launch\" $label thinmm mock-$label)"
    echo "set_tests_properties(mock_$label PROPERTIES LABELS $label SKIP_RETURN_CODE 77 RESOURCE_GROUPS gpus:1)"
  done >"$bundle/CTestTestfile.cmake"
  echo 'add_test(mock_host true)' >>"$bundle/CTestTestfile.cmake"
}

# expect STATUS TEXT COMMAND...
expect() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] && return
  printf 'FAILED: %s\nexpected status %s and "%s", got status %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
  exit 1
}

nightly() {
  : >"$CALLS"
  "$bundle/ci/nightly" --results "$work/results" "$@"
}

# The different values that follow PREFIX in the calls that match PATTERN.
called_with() { grep -- "$1" "$CALLS" | grep -oP -- "$2\K\S+" | sort -u | xargs; }

make_bundle

NO_GPU=1 expect 0 "1 passed, 0 failed, 2 skipped" "$bundle/ci/test"
NO_GPU=1 expect 1 "nothing was checked" "$bundle/ci/test" -L gpu
NO_GPU=1 THINMM_REQUIRE_GPU=1 expect 1 "1 passed, 2 failed, 0 skipped" "$bundle/ci/test"
FAIL=mock-gpu expect 1 "2 passed, 1 failed" "$bundle/ci/test"
expect 1 "nothing was checked" "$bundle/ci/test" -R absent

NO_GPU=1 expect 3 "" nightly
expect 2 "not a time" nightly --time soon
expect 2 "not a shard" nightly --shard 3/2
expect 2 "no test's name matches" nightly --only absent

expect 0 "with seed 5" nightly --time=5m --seed 5 --shard 2/3
expect 0 "initcheck memcheck racecheck synccheck" called_with . "--tool "
expect 0 "2/6 5/6" called_with " fuzz " "--shard "
expect 0 "4 7" called_with racecheck "gpu="
expect 0 "100000" called_with . "--replays "
expect 0 "" grep -q mock-perf "$CALLS"
expect 0 "mock.json" ls "$work/results/timings"
expect 0 "Nightly passed" nightly --only soak
expect 1 "" test -e "$work/results/timings" # Not an earlier run's.

FAIL=racecheck expect 1 "Nightly failed" nightly
FAIL=mock-perf expect 1 "Nightly failed" nightly
start=$SECONDS
HANG=--replays expect 1 "Nightly failed" nightly --time 5s
expect 0 "" test $((SECONDS - start)) -lt 13 # CTest's own limit would come after 15 s
HANG=--replays HANG_SECONDS=2 expect 0 "of it overtime" nightly --time 1s --overtime 1m

# With no apt on its PATH, it must name what is missing.
mkdir "$work/few"
for program in bash dirname grep nproc sort; do ln -s "$(command -v "$program")" "$work/few/"; done
expect 2 "ninja-build: Ninja" env PATH="$work/few" "$source/ci/setup" build

# check_includes FILE=TARGET...: in a tree of just these includes.
check_includes() (
  cd "$(mktemp -d -p "$work")"
  for pair in "$@"; do
    mkdir -p "$(dirname "${pair%=*}")" "$(dirname "${pair#*=}")"
    touch "${pair#*=}"
    echo "#include \"${pair#*=}\"" | sed 's|"kernels/|"|' >>"${pair%=*}"
  done
  python3 "$source/ci/check_includes.py" "${@%=*}"
)

expect 0 "" check_includes cli/a.cpp=support/b.hpp kernels/api/a.cpp=kernels/plan/b.hpp \
  kernels/api/a_test.cpp=support/testing/b.hpp fuzz/a.cpp=kernels/include/thinmm/thinmm.h
expect 1 "support/a.cpp:1: includes cli/b.hpp" check_includes support/a.cpp=cli/b.hpp
expect 1 "perf/ does not lie below fuzz/" check_includes fuzz/a.cpp=perf/stage/b.hpp
expect 1 "harness/server/ does not lie below" check_includes harness/client/a.cpp=harness/server/run/b.hpp
expect 1 "kernels/dispatch/ does not lie below" check_includes kernels/sm90/a.cu=kernels/dispatch/b.hpp
expect 1 "public headers alone" check_includes reference/a.cpp=kernels/format/b.hpp
expect 1 "nothing of the gate" check_includes kernels/api/a.cpp=support/b.hpp
expect 1 "kernels/new/ has no place" check_includes kernels/api/a.cpp=kernels/new/b.hpp
expect 1 "include each other" check_includes perf/a/x.cpp=perf/b/deep/y.hpp perf/b/z.cpp=perf/a/x.hpp

echo "All passed."
