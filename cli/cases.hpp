// What the commands that run cases share.
#pragma once

#include "cli/report/results.hpp"
#include "harness/protocol/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::cli {

// As the results keep it.
report::Failure to_report(const reference::Case& test, const harness::Verdict& verdict, const std::string& rerun);

}  // namespace thinmm::cli
