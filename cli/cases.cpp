#include "cli/cases.hpp"

namespace thinmm::cli {

report::Failure to_report(const reference::Case& test, const harness::Verdict& verdict, const std::string& rerun) {
  report::Failure failure{.test_case = test.plans.empty() ? "" : describe(test),
                          .message = verdict.message,
                          .rerun = rerun,
                          .kind = verdict.kind};
  if (!verdict.map.cells.empty()) failure.error_map = verdict.map;
  return failure;
}

}  // namespace thinmm::cli
