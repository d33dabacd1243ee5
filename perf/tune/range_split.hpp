// Cuts a range of M in which no one route keeps up with the fastest. cuBLASLt's heuristic can be the best route at one
// M and a tenth slower than ours at the next.
#pragma once

#include <vector>

#include "perf/tune/route_search.hpp"

namespace thinmm::perf {

struct RankedRange {
  TokenRange range;
  RouteRanking ranking;
};

// The range itself if its winner keeps up. Otherwise its finalists are compared at every M, and ranked anew in each of
// the fewest pieces whose winners do.
std::vector<RankedRange> split_if_uneven(RouteBench& bench, const RankedRange& whole);

}  // namespace thinmm::perf
