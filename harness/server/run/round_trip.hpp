#pragma once

#include "harness/server/run/bench.hpp"

namespace thinmm::harness {

// Throws CaseFailure unless thinmm_unpack gives back the weights bit for bit and writes nothing else. The copy is
// laid out like the original. Only libthinmm has that function.
void check_round_trip(Bench& bench, const Plan& plan, const reference::Weights& weights, Stream& stream);

}  // namespace thinmm::harness
