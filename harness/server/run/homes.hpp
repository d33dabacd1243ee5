// The memory in which the matrices of a case with Case::same_addresses follow each other.
#pragma once

#include <algorithm>

#include "harness/server/run/guarded.hpp"

namespace thinmm::harness {

// All empty for any other case.
struct Homes {
  Memory w;
  Memory x;
  Memory y;
  Memory side;
};

inline Homes homes_for(const reference::Case& test, FencedPool& pool) {
  if (!test.same_addresses) return {};
  std::size_t w = 0;
  std::size_t x = 0;
  std::size_t y = 0;
  std::size_t side = 0;
  for (const reference::Step& step : test.steps) {
    const reference::Weights& weights = test.plans[static_cast<std::size_t>(step.plan)];
    w = std::max(w, home_bytes({weights.stored_rows(), weights.k, weights.dtype}, weights.layout));
    if (step.op != reference::Op::kCall) continue;
    const reference::Call& call = step.call;
    x = std::max(x, home_bytes({call.m, weights.k}, call.x));
    y = std::max(y, home_bytes({call.m, call.rows_of(weights.n), weights.y_dtype()}, call.y));
    side = std::max(
        side, home_bytes({0, 0, reference::Dtype::kF32}, call.side_layout()) + operation_of(weights)->side_bytes(call));
  }
  return {pool.take(w), pool.take(x), pool.take(y), pool.take(side)};
}

}  // namespace thinmm::harness
