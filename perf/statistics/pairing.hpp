#pragma once

#include <cmath>
#include <cstdint>

#include "perf/statistics/bootstrap.hpp"

namespace thinmm::perf {

// Which side goes first changes from group to group and from round to round, so that no order favours either.
template <typename TimeBaseline, typename TimeCandidate>
Pair take_pair(std::int64_t group, std::int64_t round, TimeBaseline time_baseline, TimeCandidate time_candidate) {
  const bool baseline_first = (group + round) % 2 == 0;
  Pair pair{.group = group};
  if (baseline_first) pair.baseline_us = time_baseline();
  pair.candidate_us = time_candidate();
  if (!baseline_first) pair.baseline_us = time_baseline();
  return pair;
}

// Two pairs of one group, one in each order, as one. Where going first costs a kernel a few percent, single pairs'
// ratios lie in two heaps, and their median anywhere between, however many there are.
inline Pair balance(const Pair& one_order, const Pair& other_order) {
  return {.baseline_us = std::sqrt(one_order.baseline_us * other_order.baseline_us),
          .candidate_us = std::sqrt(one_order.candidate_us * other_order.candidate_us),
          .group = one_order.group};
}

}  // namespace thinmm::perf
