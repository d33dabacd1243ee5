#pragma once

#include <vector>

#include "perf/sampling/sampler.hpp"

namespace thinmm::perf {

template <typename Element>
void append(std::vector<Element>& all, const std::vector<Element>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

inline void append(PointSamples& all, const PointSamples& more) {
  append(all.pairs, more.pairs);
  append(all.control, more.control);
  append(all.read_us, more.read_us);
  append(all.host_call_us, more.host_call_us);
  all.read_bytes = more.read_bytes;
  all.throttled_pairs += more.throttled_pairs;
  all.route = more.route;
}

}  // namespace thinmm::perf
