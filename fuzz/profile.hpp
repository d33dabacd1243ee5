// What may be asked of the candidate in hand.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/protocol/traits.hpp"
#include "reference/case.hpp"

namespace thinmm::fuzz {

using reference::Call;
using reference::Case;
using reference::Op;
using reference::Step;
using reference::WeightFamily;
using reference::Weights;
using reference::XFamily;

struct Profile {
  bool on_gpu = false;
  harness::Traits traits;
  reference::Level level = reference::Level::kStrict;
  // The workload's projections, with their default data.
  std::vector<reference::Weights> layers;
  reference::Workload workload;
  // It declines other shapes than those, so they would only be skipped.
  bool layers_only = false;
  std::vector<std::int64_t> token_counts;  // if any, the only M to try
  bool draws_experts = false;              // in place of projections; each property sets it

  // The FP64 product sets the pace, and a run's worth lies in its number of cases.
  [[nodiscard]] std::int64_t max_weights() const { return std::int64_t{1} << (on_gpu ? 21U : 17U); }
  [[nodiscard]] bool is_large(const reference::Weights& weights) const { return weights.n * weights.k > max_weights(); }
  [[nodiscard]] bool strict() const { return level == reference::Level::kStrict; }
};

}  // namespace thinmm::fuzz
