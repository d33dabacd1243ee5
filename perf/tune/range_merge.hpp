// cuBLASLt's heuristic is often slow at multiples of 32 alone, which would leave a table an entry for each.
#pragma once

#include <span>
#include <vector>

#include "perf/tune/tuner.hpp"

namespace thinmm::perf {

// Of one layer's ranges. Where the heuristic has a short gap between two entries with the same route, that route
// becomes the gap's first finalist, if it is nowhere 2% slower than the heuristic, or slower at all than a compact
// plan. Returns the ranges for which the choice must be made again.
std::vector<TunedRange*> close_gaps(RouteBench& bench, std::span<TunedRange> ranges);

}  // namespace thinmm::perf
