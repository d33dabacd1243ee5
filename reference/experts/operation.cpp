// y[t] = sum over slots s of weights[t][s] * down_e(act(gate_e x[t]) * up_e x[t]), with e = ids[t][s]
#include "reference/operation.hpp"

#include <algorithm>

#include "reference/experts/sketch.hpp"
#include "reference/experts/token_pool.hpp"
#include "reference/experts/weights.hpp"
#include "reference/product.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference::experts {
namespace {

// Of one expert, for each row of x.
void sketch_expert(const Experts& layer, const Matrix& values, std::int64_t expert, const std::vector<double>& x,
                   std::uint64_t sign_seed, SignedSums* entries) {
  std::vector<double> h = multiply(x, matrix_of(layer, values, expert, THINMM_GATE), Terms::kSigned);
  const std::vector<double> up = multiply(x, matrix_of(layer, values, expert, THINMM_UP), Terms::kSigned);
  for (std::size_t i = 0; i < h.size(); ++i) h[i] = activate(layer.activation, h[i]) * up[i];
  const std::vector<double> y = multiply(h, matrix_of(layer, values, expert, THINMM_DOWN), Terms::kSigned);
  std::vector<Signs> sums(kSketchedRows);
  for (std::int64_t column = 0; column < values.cols(); ++column) {
    const Signs signs = signs_at(sign_seed, column);
    for (std::int64_t row = 0; row < kSketchedRows; ++row) {
      for (std::size_t i = 0; i < kSignVectors; ++i) sums[row][i] += y[(row * values.cols()) + column] * signs[i];
    }
  }
  for (std::int64_t row = 0; row < kSketchedRows; ++row) {
    for (std::size_t i = 0; i < kSignVectors; ++i) entries[row].sums[i] = static_cast<float>(sums[row][i]);
  }
}

// The experts that a timed call reads, on average.
double mean_active(const Experts& layer, const Call& call) {
  const std::int64_t draws = std::clamp<std::int64_t>(1024 / std::max<std::int64_t>(call.m, 1), 1, 64);
  std::int64_t active = 0;
  for (std::int64_t draw = 0; draw < draws; ++draw) {
    std::vector<bool> read(static_cast<std::size_t>(layer.count));
    for (std::int64_t i = 0; i < call.m * layer.top_k; ++i) {
      const std::int32_t id = timed_slot(layer, call.routing, draw, i / layer.top_k, i % layer.top_k).id;
      if (id >= 0 && id < layer.count) read[id] = true;
    }
    active += std::count(read.begin(), read.end(), true);
  }
  return static_cast<double>(active) / static_cast<double>(draws);
}

class LayerOfExperts final : public Operation {
 public:
  explicit LayerOfExperts(Weights weights) : weights_(std::move(weights)), layer_(*weights_.experts) {}

  [[nodiscard]] Matrix weights() const override { return make_expert_weights(weights_); }

  [[nodiscard]] PlanArguments stage_plan(Placed w, std::uint32_t flags) const override {
    if (weights_.compact) flags |= THINMM_COMPACT;
    if (weights_.batch_invariant) flags |= THINMM_BATCH_INVARIANT;
    return thinmm_experts_weights{
        .struct_size = sizeof(thinmm_experts_weights),
        .flags = flags,
        .gate_up = w.data,
        .down = static_cast<std::uint16_t*>(w.data) + (2 * layer_.count * layer_.inner * weights_.k),
        .experts = layer_.count,
        .hidden = weights_.k,
        .inner = layer_.inner,
        .activation = static_cast<std::int32_t>(layer_.activation)};
  }

  [[nodiscard]] CallArguments stage_call(const Call& call, const Buffers& buffers) const override {
    const auto* const side = static_cast<const std::int32_t*>(buffers.side.data);
    return thinmm_experts_call{.struct_size = sizeof(thinmm_experts_call),
                               .x = buffers.x.data,
                               .m = call.m,
                               .ldx = std::max(buffers.x.pitch, weights_.k),
                               .y = buffers.y.data,
                               .ldy = std::max(buffers.y.pitch, weights_.n),
                               .ids = side == nullptr ? nullptr : side + ids_offset(call.m * layer_.top_k),
                               .weights = static_cast<const float*>(buffers.side.data),
                               .top_k = layer_.top_k,
                               .workspace = buffers.workspace.data(),
                               .workspace_bytes = buffers.workspace.size()};
  }

  [[nodiscard]] std::shared_ptr<Pool> pool(std::shared_ptr<const Matrix> values, XFamily family,
                                           std::uint64_t seed) const override {
    return std::make_shared<TokenPool>(weights_, std::move(values), family, seed);
  }

  [[nodiscard]] Limits limits() const override { return kLimits; }

  [[nodiscard]] Work work(const Call& call) const override {
    const auto of_one = static_cast<double>(3 * layer_.inner * weights_.k);
    return {of_one * mean_active(layer_, call), of_one * static_cast<double>(call.m * layer_.top_k)};
  }

  [[nodiscard]] std::size_t side_bytes(const Call& call) const override {
    const std::int64_t slots = call.m * layer_.top_k;
    return (ids_offset(slots) + slots) * sizeof(std::int32_t);
  }

  [[nodiscard]] Sketch sketch(const Matrix& values, const Call& /*call*/, std::uint64_t sign_seed) const override {
    std::vector<double> x(static_cast<std::size_t>(kSketchedRows * weights_.k));
    for (std::int64_t i = 0; i < std::ssize(x); ++i) x[i] = from_bf16(sketched_x(i / weights_.k, i % weights_.k));
    Sketch sketch{.entries = std::vector<SignedSums>(layer_.count * kSketchedRows)};
    support::parallel_for(layer_.count, 20 * layer_.inner * weights_.k, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t expert = begin; expert < end; ++expert)
        sketch_expert(layer_, values, expert, x, sign_seed, &sketch.entries[expert * kSketchedRows]);
    });
    for (const SignedSums& entry : sketch.entries) {
      for (const double sum : entry.sums) sketch.gain += sum * sum;
    }
    sketch.gain /= static_cast<double>(sketch.entries.size() * kSignVectors);
    return sketch;
  }

 private:
  Weights weights_;
  Experts layer_;
};

}  // namespace
}  // namespace thinmm::reference::experts

namespace thinmm::reference {

std::unique_ptr<const Operation> make_experts(const Weights& weights) {
  return std::make_unique<experts::LayerOfExperts>(weights);
}

}  // namespace thinmm::reference
