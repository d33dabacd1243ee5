#include "conformance/honest/experts_base.hpp"

#include <algorithm>
#include <memory>

namespace {

std::unique_ptr<Layer> layer_of(const thinmm_experts* plan) {
  std::unique_ptr<Layer> layer(new_layer());
  layer->plan = plan;
  layer->layer = plan->layer;
  return layer;
}

const void* copy_of(const void* weights, int64_t count) {
  auto* const copy = new uint16_t[count];
  std::copy_n(static_cast<const uint16_t*>(weights), count, copy);
  return copy;
}

}  // namespace

int64_t Layer::expert_of(int64_t slot) const { return call.ids[slot] < layer.experts ? call.ids[slot] : -1; }

float Layer::w(int64_t expert, thinmm_expert_matrix matrix, int64_t row, int64_t col) const {
  if (matrix == THINMM_DOWN) return load(layer.down, false, (expert * layer.hidden + row) * layer.inner + col);
  return load(layer.gate_up, false, ((2 * expert + matrix) * layer.inner + row) * layer.hidden + col);
}

float Layer::part(int64_t expert, int64_t row, const float* h, int64_t begin, int64_t end) const {
  float sum = 0;
  for (int64_t i = begin; i < end; ++i) sum += h[i] * w(expert, THINMM_DOWN, row, i);
  return sum;
}

float* Layer::clear_sums() const {
  auto* const sums = static_cast<float*>(call.workspace);
  std::fill_n(sums, layer.hidden, 0.0F);
  return sums;
}

thinmm_status Layer::run() {
  float* const h = static_cast<float*>(call.workspace) + layer.hidden;
  for (int64_t token = 0; token < call.m; ++token) {
    float* const sums = clear_sums();
    for (int64_t slot = token * call.top_k; slot < (token + 1) * call.top_k; ++slot) {
      const int64_t expert = expert_of(slot);
      if (expert < 0) continue;
      for (int64_t i = 0; i < layer.inner; ++i) {
        float gate = 0, up = 0;
        for (int64_t j = 0; j < layer.hidden; ++j) {
          gate += load(call.x, false, token * call.ldx + j) * w(expert, THINMM_GATE, i, j);
          up += load(call.x, false, token * call.ldx + j) * w(expert, THINMM_UP, i, j);
        }
        h[i] = gated(gate, up);
      }
      for (int64_t j = 0; j < layer.hidden; ++j) sums[j] = add(sums[j], slot, down(expert, j, h));
    }
    for (int64_t j = 0; j < layer.hidden; ++j)
      static_cast<uint16_t*>(call.y)[token * call.ldy + j] = bits_of(round_to_bf16(sums[j])) >> 16U;
  }
  return THINMM_OK;
}

thinmm_status thinmm_experts_prepare(const thinmm_experts_weights* weights, const thinmm_allocator* /*allocator*/,
                                     void* /*stream*/, thinmm_experts** plan) {
  if ((weights->flags & THINMM_HOST) == 0) return THINMM_UNSUPPORTED;
  *plan = new thinmm_experts{*weights, weights->gate_up, 0};
  const int64_t count = weights->experts * weights->inner * weights->hidden;
  (*plan)->layer.gate_up = copy_of(weights->gate_up, 2 * count);
  (*plan)->layer.down = copy_of(weights->down, count);
  return THINMM_OK;
}

size_t thinmm_experts_workspace_bytes(const thinmm_experts* plan, int64_t /*m*/, int64_t /*top_k*/) {
  return (plan->layer.hidden + plan->layer.inner) * sizeof(float);
}

thinmm_status thinmm_experts_run(const thinmm_experts* plan, const thinmm_experts_call* call, void* /*stream*/) {
  const std::unique_ptr<Layer> layer = layer_of(plan);
  layer->call = *call;
  return layer->run();
}

thinmm_status thinmm_experts_unpack(const thinmm_experts* plan, int64_t expert, int32_t matrix, void* out, int64_t ld,
                                    void* /*stream*/) {
  const std::unique_ptr<Layer> layer = layer_of(plan);
  const int64_t cols = matrix == THINMM_DOWN ? plan->layer.inner : plan->layer.hidden;
  for (int64_t i = 0; i < plan->layer.inner * plan->layer.hidden; ++i) {
    const float weight = layer->w(expert, static_cast<thinmm_expert_matrix>(matrix), i / cols, i % cols);
    static_cast<uint16_t*>(out)[i / cols * ld + i % cols] = bits_of(weight) >> 16U;
  }
  return THINMM_OK;
}

void thinmm_experts_release(thinmm_experts* plan) {
  if (plan == nullptr) return;
  delete[] static_cast<const uint16_t*>(plan->layer.gate_up);
  delete[] static_cast<const uint16_t*>(plan->layer.down);
  delete plan;
}
