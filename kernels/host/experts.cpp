#include "host/experts.hpp"

#include <algorithm>
#include <span>

#include "host/product.hpp"
#include "plan/activation.hpp"

namespace thinmm::host {
namespace {

using format::ExpertMatrix;

constexpr std::int64_t kSlotsAtOnce = 4096;

std::vector<float> expert_product(const ExpertWeights& weights, std::uint32_t expert, ExpertMatrix matrix,
                                  const std::vector<std::uint16_t>& x) {
  const std::int64_t rows = weights.layer().rows(matrix);
  const std::int64_t k = weights.layer().columns(matrix);
  const std::int64_t m = std::ssize(x) / k;
  std::vector<float> y(m * rows);
  project({weights.packed(expert, matrix), {.n = rows, .k = k}},
          {.x = x.data(), .m = m, .ldx = k, .y = y.data(), .ldy = rows, .rows = rows}, true);
  return y;
}

// A row of the result for each of these tokens.
std::vector<float> run_expert(const ExpertWeights& weights, std::uint32_t expert, thinmm_activation activation,
                              const thinmm_experts_call& call, std::span<const std::int64_t> slots) {
  std::vector<std::uint16_t> x;
  for (const std::int64_t slot : slots) {
    const auto* row = static_cast<const std::uint16_t*>(call.x) + slot / call.top_k * call.ldx;
    x.insert(x.end(), row, row + weights.layer().hidden);
  }
  const std::vector<float> gate = expert_product(weights, expert, ExpertMatrix::kGate, x);
  const std::vector<float> up = expert_product(weights, expert, ExpertMatrix::kUp, x);
  std::vector<std::uint16_t> h(gate.size());
  for (std::size_t i = 0; i < h.size(); ++i) h[i] = format::to_bf16(activate(activation, gate[i]) * up[i]);
  return expert_product(weights, expert, ExpertMatrix::kDown, h);
}

// A token's slots are added in the order of their experts.
void run_tokens(const ExpertWeights& weights, thinmm_activation activation, const thinmm_experts_call& call,
                std::int64_t first, std::int64_t tokens) {
  const std::int64_t hidden = weights.layer().hidden;
  std::vector<std::vector<std::int64_t>> slots_by_expert(weights.layer().experts);
  for (std::int64_t slot = first * call.top_k; slot < (first + tokens) * call.top_k; ++slot) {
    const auto id = static_cast<std::uint32_t>(call.ids[slot]);
    if (id < slots_by_expert.size()) slots_by_expert[id].push_back(slot);
  }
  std::vector<float> sums(tokens * hidden);
  for (std::uint32_t expert = 0; expert < slots_by_expert.size(); ++expert) {
    const std::vector<float> results = run_expert(weights, expert, activation, call, slots_by_expert[expert]);
    const float* result = results.data();
    for (const std::int64_t slot : slots_by_expert[expert]) {
      float* const sum = &sums[(slot / call.top_k - first) * hidden];
      for (std::int64_t column = 0; column < hidden; ++column) sum[column] += call.weights[slot] * *result++;
    }
  }
  for (std::int64_t token = 0; token < tokens; ++token) {
    std::ranges::transform(std::span(sums).subspan(token * hidden, hidden),
                           static_cast<std::uint16_t*>(call.y) + (first + token) * call.ldy, format::to_bf16);
  }
}

}  // namespace

void run_experts(const ExpertWeights& weights, thinmm_activation activation, const thinmm_experts_call& call) {
  const std::int64_t at_once = ceil_div(kSlotsAtOnce, call.top_k);
  for (std::int64_t first = 0; first < call.m; first += at_once) {
    run_tokens(weights, activation, call, first, std::min(at_once, call.m - first));
  }
}

}  // namespace thinmm::host
