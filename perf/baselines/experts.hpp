// Stock's layer of experts: plain BF16 weights, and five simple steps. No engine runs these, but a run needs none.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "reference/matrix.hpp"
#include "support/anywhere.hpp"
#include "thinmm/experts.h"

namespace thinmm::perf {

// A call, and where its steps leave their results in the workspace.
struct StagedExperts {
  thinmm_experts_weights layer;
  thinmm_experts_call call;
  std::int32_t* ranges;  // where each expert's slots begin and end in `order`
  std::int32_t* order;
  float* sums;       // for each slot: those of gate and up, and later those of down
  std::uint16_t* h;  // [slots, inner]

  [[nodiscard]] constexpr std::int64_t slots() const { return call.m * call.top_k; }
  [[nodiscard]] constexpr bool is_routed(std::int64_t slot) const {
    return call.ids[slot] >= 0 && call.ids[slot] < layer.experts;
  }
};

// sums[slot] = weights[ids[slot]] * input[slot / slots_in_row]
struct GroupedProduct {
  const std::uint16_t* weights;
  std::int64_t rows;
  std::int64_t cols;
  const std::uint16_t* input;
  std::int64_t pitch;
  std::int64_t slots_in_row;
};

inline GroupedProduct gate_up_of(const StagedExperts& s) {
  return {static_cast<const std::uint16_t*>(s.layer.gate_up), 2 * s.layer.inner, s.layer.hidden,
          static_cast<const std::uint16_t*>(s.call.x),        s.call.ldx,        s.call.top_k};
}

inline GroupedProduct down_of(const StagedExperts& s) {
  return {static_cast<const std::uint16_t*>(s.layer.down), s.layer.hidden, s.layer.inner, s.h, s.layer.inner, 1};
}

// One element of h.
THINMM_ANYWHERE inline void apply_gate(const StagedExperts& s, std::int64_t index) {
  const std::int64_t slot = index / s.layer.inner;
  if (!s.is_routed(slot)) return;
  const float* const sums = s.sums + (slot * s.layer.inner) + index;
  const float gate = sums[0];
  const float argument = s.layer.activation == THINMM_SILU ? gate : gate * (1.5957691F + (0.07135482F * gate * gate));
  const float share = s.layer.activation == THINMM_GELU ? erfcf(-0.70710678F * gate) / 2 : 1 / (1 + expf(-argument));
  s.h[index] = reference::to_bf16(gate * share * sums[s.layer.inner]);
}

// One element of y.
THINMM_ANYWHERE inline void add_slots(const StagedExperts& s, std::int64_t index) {
  const std::int64_t token = index / s.layer.hidden;
  const std::int64_t column = index % s.layer.hidden;
  float sum = 0;
  for (std::int64_t slot = token * s.call.top_k; slot < (token + 1) * s.call.top_k; ++slot) {
    if (s.is_routed(slot)) sum += s.call.weights[slot] * s.sums[(slot * s.layer.hidden) + column];
  }
  static_cast<std::uint16_t*>(s.call.y)[(token * s.call.ldy) + column] = reference::to_bf16(sum);
}

// Throws std::runtime_error.
void run_grouped_experts(const StagedExperts& staged, void* stream);

}  // namespace thinmm::perf
