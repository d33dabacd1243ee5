#pragma once

#include "harness/protocol/verdict.hpp"
#include "harness/server/run/bench.hpp"
#include "reference/case.hpp"

namespace thinmm::harness {

// The worker's side of run_case(). A DeviceError passes through.
Verdict execute(Bench& bench, const reference::Case& test);

}  // namespace thinmm::harness
