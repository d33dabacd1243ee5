// A plain layer of experts on the host, with a hook at each step. It shares nothing with the reference.
// experts_base.cpp has its experts.h functions.
#pragma once

#include <cmath>

#include "conformance/honest/product.hpp"
#include "thinmm/experts.h"

struct thinmm_experts {
  thinmm_experts_weights layer;  // with the plan's own copy
  const void* source;            // gate_up as it was given
  mutable int64_t note;          // for a candidate that remembers something; 0 at first
};

inline float activated(int32_t activation, float gate) {
  if (activation == THINMM_SILU) return gate / (1 + std::exp(-gate));
  if (activation == THINMM_GELU) return gate * (1 + std::erf(gate / std::sqrt(2.0F))) / 2;
  return gate * (1 + std::tanh(0.7978846F * (gate + 0.044715F * gate * gate * gate))) / 2;
}

struct Layer {
  virtual ~Layer() = default;

  // Negative for a slot that adds nothing.
  [[nodiscard]] virtual int64_t expert_of(int64_t slot) const;
  [[nodiscard]] virtual float w(int64_t expert, thinmm_expert_matrix matrix, int64_t row, int64_t col) const;
  [[nodiscard]] virtual float activate(float gate) const { return activated(layer.activation, gate); }
  [[nodiscard]] virtual float gated(float gate, float up) const { return round_to_bf16(activate(gate) * up); }
  [[nodiscard]] virtual float down(int64_t expert, int64_t row, const float* h) const {
    return part(expert, row, h, 0, layer.inner);
  }
  [[nodiscard]] virtual float add(float sum, int64_t slot, float value) const {
    return sum + call.weights[slot] * value;
  }
  // Where a token's sums are kept, set to zero.
  [[nodiscard]] virtual float* clear_sums() const;
  virtual thinmm_status run();

  [[nodiscard]] float part(int64_t expert, int64_t row, const float* h, int64_t begin, int64_t end) const;
  // Two parts, each rounded.
  [[nodiscard]] float cut_at(int64_t cut, int64_t expert, int64_t row, const float* h) const {
    return round_to_bf16(part(expert, row, h, 0, cut)) + round_to_bf16(part(expert, row, h, cut, layer.inner));
  }

  const thinmm_experts* plan = nullptr;
  thinmm_experts_weights layer{};
  thinmm_experts_call call{};
};

// The one function that each test candidate defines.
Layer* new_layer();
