// The Hopper routes worth considering for a problem.
#pragma once

#include <vector>

#include "sm90/kind.hpp"

namespace thinmm::dispatch {

struct Candidate {
  Route route;
  double estimate_ns = 0;
};

// Every compiled kernel that fits, with default hints, best estimate first.
std::vector<Candidate> rank_candidates(const Card& card, const Operands& operands, const Problem& problem);

// The same for one of each kind's lists of routes. An estimate leaves out its route's tail.
std::vector<Candidate> rank_first_launches(const sm90::Setting& setting, decltype(&sm90::Kind::routes) list);

// For tests. The kernels' samples between them use every hint.
Route sample_route(const Config& config);

}  // namespace thinmm::dispatch
