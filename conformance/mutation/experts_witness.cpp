// Calls of experts whose gate and up sum exactly and whose down is sparse. Ranges follow each rounding that experts.h
// allows, made or left out.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <tuple>
#include <vector>

#include "conformance/mutation/kernel.hpp"
#include "conformance/mutation/witness_parts.hpp"

namespace thinmm::mutation {
namespace {

Range operator*(Range a, Range b) {
  if (!std::isfinite(a.least + a.most + b.least + b.most)) return {NAN, NAN};
  const auto [least, most] = std::minmax({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
  return {least, most};
}

double magnitude(Range range) { return std::max(std::abs(range.least), std::abs(range.most)); }

Range widened(Range range, double by) { return {range.least - by, range.most + by}; }

// Computed in FP32, and then rounded to BF16 or not.
Range perhaps_rounded(Range range) {
  const auto [least, most] = widened(range, (0x1p-22 * magnitude(range)) + 0x1p-126);
  return {std::min<double>(least, round_to_bf16(static_cast<float>(least))),
          std::max<double>(most, round_to_bf16(static_cast<float>(most)))};
}

// Each activation is the gate times a rising function of it, which a kernel may miss by several bits of FP32.
Range range_of_activation(std::int32_t activation, Range gate) {
  const auto share = [activation](double g) {
    if (activation == THINMM_GELU) return std::erfc(-g / std::numbers::sqrt2) / 2;
    const double by_tanh = std::sqrt(8 / std::numbers::pi) * (g + (0.044715 * g * g * g));
    return 1 / (1 + std::exp(activation == THINMM_SILU ? -g : -by_tanh));
  };
  return gate * widened({share(gate.least), share(gate.most)}, 0x1p-19);
}

// Where a row of down has a single term, that is its only part.
Range range_of_down(const std::vector<Range>& h, const std::uint16_t* row) {
  Range sum;
  double magnitudes = 0;
  int terms = 0;
  for (std::int64_t i = 0; i < std::ssize(h); ++i) {
    const double weight = load(row, false, i);
    if (weight == 0 && std::isfinite(h[i].least)) continue;
    const Range term = h[i] * Range{weight, weight};
    sum = {sum.least + term.least, sum.most + term.most};
    magnitudes += magnitude(term);
    ++terms;
  }
  return terms == 1 ? perhaps_rounded(sum) : widened(sum, 0x1.01p-8 * magnitudes);
}

std::vector<Range> ranges_of_token(const Mixture& mixture, std::int64_t token, double unit) {
  const auto& [layer, call] = mixture;
  std::vector<Range> y(layer.hidden);
  for (std::int64_t slot = token * call.top_k; slot < (token + 1) * call.top_k; ++slot) {
    if (!mixture.has_expert(slot)) continue;
    const auto sum = [&](thinmm_expert_matrix which, std::int64_t col) {
      return range_of_sum(mixture.outline(mixture.matrix(mixture.call.ids[slot], which)), token, col, 0, unit);
    };
    std::vector<Range> h(layer.inner);
    for (std::int64_t i = 0; i < layer.inner; ++i)
      h[i] = perhaps_rounded(range_of_activation(layer.activation, sum(THINMM_GATE, i)) * sum(THINMM_UP, i));
    for (std::int64_t col = 0; col < layer.hidden; ++col) {
      const Range exact = range_of_down(h, mixture.matrix(call.ids[slot], THINMM_DOWN) + (col * layer.inner)) *
                          Range{call.weights[slot], call.weights[slot]};
      const Range share = widened(exact, static_cast<double>(4 * call.top_k) * 0x1p-23 * magnitude(exact));
      y[col] = {y[col].least + share.least, y[col].most + share.most};
    }
  }
  return y;
}

// Dense rows would hide a term behind the roundings of the others. With a lone entry in each, the roundings show.
void fill_down(Operand& down, std::int64_t rows, std::int64_t inner, bool lone_entries) {
  reference::Random random{2};
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto entry = [&] {
      return random.sign() * static_cast<float>(random.one_in(2) ? 128 : random.between(128, 255));
    };
    for (std::int64_t i = 0; i < inner; ++i)
      down.set(row, i, !lone_entries && (i == 0 || i == inner - 1) ? entry() : 0);
    down.set(row, random.one_in(4) ? inner - 1 : random.between(0, inner - 1), entry());
  }
}

// The first slots of as many tokens as the load go to the expert of the trigger's id, and no other slot does.
void fill_routing(const Setting& is, std::vector<std::int32_t>& ids, std::vector<float>& weights) {
  const std::int64_t top_k = is[Measure::kTopK];
  const std::int64_t count = is[Measure::kExperts];
  const std::int64_t load = is[Measure::kLoad] > 0 ? is[Measure::kLoad] : is[Measure::kM];
  reference::Random random{3};
  for (std::int64_t slot = 0; slot < std::ssize(ids); ++slot) {
    const bool loaded = slot % top_k == 0 && slot / top_k < load;
    ids[slot] = static_cast<std::int32_t>((is[Measure::kId] + (loaded ? 0 : 1 + (slot % (count - 1)))) % count);
    weights[slot] = static_cast<float>(random.between(1 << 18, 1 << 20)) * 0x1p-20F;
  }
  // Every other token gets the pattern.
  for (std::int64_t first = 0; is[Measure::kSlot] >= 0 && first < std::ssize(ids); first += 2 * top_k) {
    const auto pattern = static_cast<SlotPattern>(is[Measure::kSlot]);
    const std::int64_t last = first + top_k - 1;
    if (pattern == SlotPattern::kEmpty) ids[first] = -1;
    if (pattern == SlotPattern::kStray) ids[first] = static_cast<std::int32_t>(count);
    if (pattern == SlotPattern::kAfterEmpty) ids[std::max(first, last - 1)] = -1;
    if (pattern == SlotPattern::kRepeated) ids[last] = ids[first];
    if (pattern == SlotPattern::kZeroWeight) weights[first] = 0;
    if (pattern == SlotPattern::kNegativeWeight) weights[first] *= -1;
  }
}

// As for a projection. `other_ids` lie at another address.
Mixture earlier_than(Mixture mixture, Argument argument, const std::int32_t* other_ids) {
  const thinmm_call earlier = earlier_than(mixture.outline(nullptr), argument).call;
  thinmm_experts_call& call = mixture.call;
  std::tie(call.x, call.m, call.ldx, call.y, call.ldy) =
      std::tie(earlier.x, earlier.m, earlier.ldx, earlier.y, earlier.ldy);
  if (argument == Argument::kRouting) call.ids = other_ids;
  if (argument == Argument::kTopK) --call.top_k;
  if (argument == Argument::kActivation) ++mixture.layer.activation;
  return mixture;
}

std::string wrong_in_call(const Mutation* mutation, const Setting& is, bool lone_entries) {
  const std::int64_t m = is[Measure::kM];
  const std::int64_t count = is[Measure::kExperts];
  const std::int64_t inner = is[Measure::kN];
  const std::int64_t hidden = is[Measure::kK];
  Operand x(m, hidden, false, is[Measure::kXPad], is[Measure::kXAlignment]);
  Operand y(m, hidden, false, is[Measure::kYPad], is[Measure::kYAlignment]);
  Operand gate_up(2 * count * inner, hidden, false, 0, 256);
  Operand down(count * hidden, inner, false, 0, 256);
  std::vector<std::int32_t> ids(m * is[Measure::kTopK]);
  std::vector<float> weights(ids.size(), 1);
  const std::vector<std::int32_t> other_ids = ids;
  const Mixture mixture{{.flags = is.flags(),
                         .gate_up = gate_up.data(),
                         .down = down.data(),
                         .experts = count,
                         .hidden = hidden,
                         .inner = inner,
                         .activation = static_cast<std::int32_t>(is[Measure::kActivation])},
                        {.x = x.data(),
                         .m = m,
                         .ldx = x.pitch(),
                         .y = y.data(),
                         .ldy = y.pitch(),
                         .ids = ids.data(),
                         .weights = weights.data(),
                         .top_k = is[Measure::kTopK]}};
  // It keeps the gates near 1, where the activations bend and differ.
  const float unit = 0x1p-8F / static_cast<float>(std::bit_floor(static_cast<unsigned>(std::sqrt(hidden))));
  x.fill(2, is[Measure::kXRow]);
  gate_up.fill(7, -1, unit);
  fill_down(down, count * hidden, inner, lone_entries);
  LastCall last_call;
  if (mutation != nullptr && mutation->stale)
    last_call.recall(*mutation->stale, earlier_than(mixture, *mutation->stale, other_ids.data()), gate_up.data());
  gate_up.fill(255, -1, unit);
  fill_routing(is, ids, weights);
  const std::vector<std::uint16_t> x_before = x.words();
  run_experts_mutated(mutation, mixture,
                      {is[Measure::kCall], m + is[Measure::kTokensLost], gate_up.data(), &last_call});

  if (x.words() != x_before) return "x changed";
  const Product outline = mixture.outline(nullptr);
  for (std::int64_t token = 0; token < m; ++token) {
    const std::vector<Range> right = ranges_of_token(mixture, token, unit);
    for (std::int64_t col = 0; col < hidden; ++col) {
      if (!right[col].admits(outline.y(token, col), false)) return fmt::format("y[{}, {}] is wrong", token, col);
    }
  }
  return y.only_elements_changed() ? "" : "memory beside y changed";
}

}  // namespace

std::string wrong_in_experts(const Mutation* mutation, const Setting& is) {
  const std::string wrong = wrong_in_call(mutation, is, false);
  return wrong.empty() ? wrong_in_call(mutation, is, true) : wrong;
}

}  // namespace thinmm::mutation
