// What libthinmm promises beyond thinmm.h.
#include "conformance/checks.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::conformance::checks {

void determinism(CheckRun& run) {
  const Counts counts = run.counts(run.reduced() ? Counts{1, 16} : Counts{1, 8, 16, 32, 64, 128, 256, 512});
  for (const Subject& subject : run.layers({run.shape(72, 2056, reference::Dtype::kF32)})) {
    run.run_in_two_processes(subject.calls(counts));
  }
  run.second_worker().stop();
}

// Each call is the first on its workspace. An odd pitch makes libthinmm copy x there.
void junk_workspace(CheckRun& run) {
  for (const Subject& subject : run.layers({run.shape(32, 4096)})) {
    for (const std::int64_t m : run.counts(run.reduced() ? Counts{1, 9} : Counts{1, 16, 64, 256, 300})) {
      for (const std::int64_t pad : {0, 1}) {
        reference::Case test = subject.calls({m}, {.x = {.pad = pad}});
        test.junk_workspace = true;
        run.run(test);
      }
    }
  }
}

void bad_arguments(CheckRun& run) {
  const std::vector<std::string> names = harness::list_bad_arguments(run.worker());
  for (std::size_t i = 0; i < names.size(); ++i) {
    harness::Verdict verdict = harness::run_bad_argument(run.worker(), i);
    // Without a GPU or a workspace there is no such mistake to make.
    if (verdict.outcome == harness::Outcome::kSkipped) continue;
    verdict.message = names[i] + ": " + verdict.message;
    run.record({}, verdict);
  }
}

}  // namespace thinmm::conformance::checks
