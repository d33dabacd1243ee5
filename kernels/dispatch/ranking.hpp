// The cost model's view of a problem: the routes that are worth considering, and the second launch of one with a tail.
#pragma once

#include <optional>
#include <vector>

#include "plan/kind.hpp"

namespace thinmm::dispatch {

struct RankedRoute {
  Route route;
  double estimate_ns = 0;
};

// Every compiled kernel that fits and has the order of summation, if one is given. With the usual hints, best first.
std::vector<RankedRoute> rank_routes(const Setting& setting, const std::optional<Summation>& order = {});

// The route with every combination of the values in one of its groups of hints. Empty past the last group.
std::vector<Route> variants_of(const Route& route, std::size_t group);

struct PlannedTail {
  Tail tail;
  double estimate_ns = 0;  // of both launches
};

// The head takes the rows that fill the card evenly, and the tail the rest. Empty where there is no second launch.
// In a batch-invariant plan the tail adds in its head's order.
std::optional<PlannedTail> plan_tail(const Route& route, const Setting& setting);

}  // namespace thinmm::dispatch
