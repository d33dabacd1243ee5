// One call of a layer of experts.
#pragma once

#include <cstdint>

#include "conformance/honest/product.hpp"
#include "thinmm/experts.h"

namespace thinmm::mutation {

struct Mixture {
  thinmm_experts_weights layer;
  thinmm_experts_call call;

  [[nodiscard]] std::int64_t slots() const { return call.m * call.top_k; }
  [[nodiscard]] bool has_expert(std::int64_t slot) const {
    return call.ids[slot] >= 0 && call.ids[slot] < layer.experts;
  }

  [[nodiscard]] const std::uint16_t* matrix(std::int64_t expert, thinmm_expert_matrix which) const {
    const bool down = which == THINMM_DOWN;
    return static_cast<const std::uint16_t*>(down ? layer.down : layer.gate_up) +
           ((down ? expert : (2 * expert) + which) * layer.inner * layer.hidden);
  }

  // As a projection's call: its x and y, with a gate or an up for W.
  [[nodiscard]] Product outline(const void* w) const {
    return {{.flags = layer.flags,
             .data = w,
             .n = layer.inner,
             .k = layer.hidden,
             .ld = layer.hidden,
             .dtype = THINMM_BF16},
            {.x = call.x, .m = call.m, .ldx = call.ldx, .y = call.y, .ldy = call.ldy, .rows = layer.hidden}};
  }
};

}  // namespace thinmm::mutation
