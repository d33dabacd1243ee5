#pragma once

#include "conformance/run/bench.hpp"
#include "conformance/run/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::conformance {

// The worker's side of run_case(). A DeviceError passes through.
Verdict execute(Bench& bench, const reference::Case& test);

}  // namespace thinmm::conformance
