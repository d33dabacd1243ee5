#pragma once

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

}  // namespace thinmm::perf
