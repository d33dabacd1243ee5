// What the tests of conformance/ share.
#pragma once

#include <string>

#include "conformance/check_stage.hpp"
#include "harness/client/test_support.hpp"

namespace thinmm::conformance {

inline std::string failures_of(const CheckReport& report) {
  std::string text;
  for (const CheckResult& check : report.checks) {
    for (const FailedCase& failure : check.failures) text += check.name + "\n" + describe(failure);
  }
  return text;
}

}  // namespace thinmm::conformance
