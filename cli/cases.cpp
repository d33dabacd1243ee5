#include "cli/cases.hpp"

#include "harness/client/run_case.hpp"

namespace thinmm::cli {

harness::Verdict tear_down(harness::Worker& worker) {
  try {
    worker.finish();
    return {};
  } catch (const harness::WorkerFailure& failure) {
    return verdict_of(failure);
  }
}

report::Failure to_report(const reference::Case& test, const harness::Verdict& verdict, const std::string& rerun) {
  report::Failure failure{.test_case = test.plans.empty() ? "" : describe(test),
                          .message = verdict.message,
                          .rerun = rerun,
                          .kind = verdict.kind};
  if (!verdict.map.cells.empty()) failure.error_map = verdict.map;
  return failure;
}

}  // namespace thinmm::cli
