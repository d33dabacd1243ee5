// The calls that no candidate may decline: the workload's own, contiguous and without options.
#pragma once

#include <algorithm>

#include "reference/case.hpp"

namespace thinmm::harness {

inline bool is_contiguous(const reference::Layout& layout) { return layout.pad == 0 && layout.offset == 0; }

// Null unless these are the plain weights of one of the workload's layers.
inline const reference::Layer* workload_layer(const reference::Workload& workload, const reference::Weights& weights) {
  if (weights.compact || weights.batch_invariant || weights.y_f32 || !is_contiguous(weights.layout)) return nullptr;
  const auto layer = std::ranges::find_if(workload.layers, [&](const reference::Layer& other) {
    return other.name == weights.layer && other.n == weights.n && other.k == weights.k &&
           other.dtype == weights.dtype && other.experts == weights.experts;
  });
  return layer == workload.layers.end() ? nullptr : &*layer;
}

inline bool is_workload_call(const reference::Workload& workload, const reference::Weights& weights,
                             const reference::Call& call) {
  const reference::Layer* const layer = workload_layer(workload, weights);
  return layer != nullptr && call.m > 0 && call.first_row == 0 && call.rows_of(weights.n) == layer->rows_at(call.m) &&
         !call.bias && is_contiguous(call.x) && is_contiguous(call.y);
}

}  // namespace thinmm::harness
