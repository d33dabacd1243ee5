// Routes of two launches. The head takes the rows that fill the card evenly, and the tail the rest.
#pragma once

#include <optional>

#include "dispatch/candidates.hpp"

namespace thinmm::dispatch {

struct PlannedTail {
  Tail tail;
  double estimate_ns = 0;  // of both launches
};

// Empty where the route makes no second launch for this problem.
std::optional<PlannedTail> plan_tail(const Route& route, const sm90::Setting& setting);

// The few that are most promising.
std::vector<Candidate> candidates_with_tails(const sm90::Setting& setting);

// For tests: some of the kernels' samples again, with tails that start on a tile and inside one.
std::vector<Route> samples_with_tails();

}  // namespace thinmm::dispatch
