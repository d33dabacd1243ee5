// The Hopper routes worth considering for a problem.
#pragma once

#include <vector>

#include "dispatch/geometry.hpp"

namespace thinmm::dispatch {

struct Candidate {
  Route route;
  double estimate_ns = 0;
};

// Every sensible shape of every compiled kernel that fits, with default hints, best estimate first.
std::vector<Candidate> rank_candidates(const Card& card, const Operands& operands, const Problem& problem);

// Shapes of one kernel that between them use every hint and every way of sharing out rows and K.
std::vector<Route> sample_shapes(const Config& config);

}  // namespace thinmm::dispatch
