// A layer of experts that is right but for one mutation.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "conformance/honest/experts_base.hpp"
#include "conformance/mutation/kernel.hpp"
#include "conformance/mutation/parts.hpp"

namespace thinmm::mutation {
namespace {

bool has_pattern(const Mixture& mixture, std::int64_t slot, SlotPattern pattern) {
  const std::int32_t* const id = &mixture.call.ids[slot];
  const std::int64_t before = slot % mixture.call.top_k;
  if (!mixture.has_expert(slot)) return pattern == (*id == -1 ? SlotPattern::kEmpty : SlotPattern::kStray);
  if (pattern == SlotPattern::kAfterEmpty) return before > 0 && !mixture.has_expert(slot - 1);
  if (pattern == SlotPattern::kRepeated) return std::find(id - before, id, *id) != id;
  if (pattern == SlotPattern::kZeroWeight) return mixture.call.weights[slot] == 0;
  return pattern == SlotPattern::kNegativeWeight && mixture.call.weights[slot] < 0;
}

bool layer_triggers(const Mutation& mutation, const Mixture& mixture) {
  const auto holds = [&](Measure measure, std::int64_t value) {
    const Condition* const condition = mutation.condition_on(measure);
    return condition == nullptr || condition->holds_for(value);
  };
  return holds(Measure::kExperts, mixture.layer.experts) && holds(Measure::kTopK, mixture.call.top_k) &&
         holds(Measure::kActivation, mixture.layer.activation);
}

// A condition on rows of x takes the place of the scope's rows, and one on slots that of Mutation::slots too. Under a
// condition on the load, the rows are an expert's tokens.
std::vector<bool> struck_slots(const Mutation& mutation, const Mixture& mixture, const Rows& x) {
  const Condition* const by_value = mutation.condition_on(Measure::kXRow);
  const Condition* const by_load = mutation.condition_on(Measure::kLoad);
  const Condition* const by_id = mutation.condition_on(Measure::kId);
  const Condition* const by_pattern = mutation.condition_on(Measure::kSlot);
  const std::int64_t top_k = mixture.call.top_k;
  std::map<std::int32_t, std::int64_t> loads;
  std::map<std::int32_t, std::int64_t> places;
  for (std::int64_t slot = 0; slot < mixture.slots(); ++slot) ++loads[mixture.call.ids[slot]];

  const auto is_struck = [&](std::int64_t slot) {
    const std::int32_t id = mixture.call.ids[slot];
    const std::int64_t place = places[id]++;
    if (by_load != nullptr && !(mixture.has_expert(slot) && by_load->holds_for(loads[id]))) return false;
    if (by_id != nullptr) return mixture.has_expert(slot) && by_id->holds_for(id);
    if (by_pattern != nullptr) return has_pattern(mixture, slot, static_cast<SlotPattern>(by_pattern->least));
    if (by_load != nullptr) return in_scope(mutation, true, place, loads[id]);
    if (mutation.slots != Slots::kAll && slot % top_k != (mutation.slots == Slots::kFirst ? 0 : top_k - 1))
      return false;
    return by_value != nullptr ? has_pattern(x, slot / top_k, static_cast<Pattern>(by_value->least))
                               : in_scope(mutation, true, slot / top_k, mixture.call.m);
  };
  std::vector<bool> struck(static_cast<std::size_t>(mixture.slots()));
  for (std::int64_t slot = 0; slot < mixture.slots(); ++slot) struck[slot] = is_struck(slot);
  return struck;
}

// What each slot adds to its token's y. A null mutation is honest.
class Shares {
 public:
  Shares(const Mixture& mixture, const Rows& x) : mixture_(mixture), x_(x) {}

  std::vector<float> of(std::int64_t slot, const Mutation* mutation) {
    const auto has = [&](SlotEffect effect) { return mutation != nullptr && mutation->slot_effect == effect; };
    const thinmm_experts_call& call = mixture_.call;
    std::int64_t expert = mixture_.has_expert(slot) ? call.ids[slot] : -1;
    if (has(SlotEffect::kNeighbouringExpert)) expert = (expert + 1) % mixture_.layer.experts;
    if (expert < 0 || has(SlotEffect::kDropsSlot)) return std::vector<float>(mixture_.layer.hidden);

    const std::int64_t token = slot / call.top_k;
    std::vector<float> gate = multiply(x_, token, expert, THINMM_GATE, mutation);
    std::vector<float> up = multiply(x_, token, expert, THINMM_UP, mutation);
    if (has(SlotEffect::kSwapsGateAndUp)) gate.swap(up);
    const float weight = mutation != nullptr ? struck_weight(slot, mutation->slot_effect) : call.weights[slot];
    const auto [of_x, of_y] = has(SlotEffect::kWeightsX) ? std::pair{weight, 1.0F} : std::pair{1.0F, weight};
    const std::int32_t activation = (mixture_.layer.activation + (has(SlotEffect::kOtherActivation) ? 1 : 0)) % 3;
    std::vector<float> h(gate.size());
    for (std::size_t i = 0; i < h.size(); ++i) {
      const float value = activated(activation, of_x * gate[i]) * (of_x * up[i]);
      h[i] = has(SlotEffect::kTruncatesH) ? from_bits(bits_of(value) & 0xffff0000U) : round_to_bf16(value);
    }
    std::vector<float> share = multiply(Rows(std::move(h), mixture_.layer.inner), 0, expert, THINMM_DOWN, mutation);
    for (float& value : share)
      value = has(SlotEffect::kRoundsWeightedSlot) ? round_to_bf16(of_y * value) : of_y * value;
    return share;
  }

 private:
  [[nodiscard]] float struck_weight(std::int64_t slot, std::optional<SlotEffect> effect) const {
    const float* const weights = mixture_.call.weights;
    if (effect == SlotEffect::kAddsSlotTwice) return 2 * weights[slot];
    if (effect == SlotEffect::kWeightOfNextSlot) return weights[(slot + 1) % mixture_.slots()];
    if (effect == SlotEffect::kWeightOfNextToken) return weights[(slot + mixture_.call.top_k) % mixture_.slots()];
    if (effect == SlotEffect::kRoundsWeight) return round_to_bf16(weights[slot]);
    return effect == SlotEffect::kIgnoresWeight ? 1 : weights[slot];
  }

  std::vector<float> multiply(const Rows& x, std::int64_t row, std::int64_t expert, thinmm_expert_matrix which,
                              const Mutation* mutation) {
    const std::int64_t k = std::ssize(x[row]);
    const std::int64_t n = mixture_.layer.inner * mixture_.layer.hidden / k;
    const std::uint16_t* const data = mixture_.matrix(expert, which);
    const Rows& w = matrices_.try_emplace(data, data, false, 0, n, k, k).first->second;
    const bool struck = mutation != nullptr && !mutation->slot_effect && mutation->matrix == which;
    std::vector<float> sums(n);
    for (std::int64_t col = 0; col < n; ++col) {
      sums[col] = struck && in_scope(*mutation, false, col, n) ? struck_sum(mutation->effect, x, row, w, col)
                                                               : dot(x[row], w[col]);
    }
    return sums;
  }

  const Mixture& mixture_;
  const Rows& x_;
  std::map<const void*, Rows> matrices_;
};

// With a null mutation no slot is struck.
void run_slots(const Mutation* mutation, const Mixture& mixture) {
  const thinmm_experts_call& call = mixture.call;
  const std::int64_t hidden = mixture.layer.hidden;
  const Rows x(call.x, false, 0, call.m, call.ldx, hidden);
  const std::vector<bool> struck =
      mutation != nullptr ? struck_slots(*mutation, mixture, x) : std::vector<bool>(mixture.slots());
  // The columns of gate and up are not those of y.
  const auto has_column = [&](std::int64_t col) {
    return mutation->matrix != THINMM_DOWN || in_scope(*mutation, false, col, hidden);
  };
  const Product p = mixture.outline(nullptr);
  Shares shares(mixture, x);
  for (std::int64_t token = 0; token < call.m; ++token) {
    std::vector<float> sums(hidden);
    bool any = false;
    for (std::int64_t slot = token * call.top_k; slot < (token + 1) * call.top_k; ++slot) {
      const std::vector<float> right = shares.of(slot, nullptr);
      const std::vector<float> wrong = struck[slot] ? shares.of(slot, mutation) : std::vector<float>{};
      for (std::int64_t col = 0; col < hidden; ++col)
        sums[col] += struck[slot] && has_column(col) ? wrong[col] : right[col];
      any = any || struck[slot];
    }
    for (std::int64_t col = 0; col < hidden; ++col)
      any&& has_column(col) ? struck_store(mutation->effect, p, token, col, sums[col]) : p.store(token, col, sums[col]);
  }
}

}  // namespace

void run_experts_mutated(const Mutation* mutation, const Mixture& given, const History& history) {
  if (given.call.m == 0) return;
  if (mutation == nullptr || !is_triggered(*mutation, given.outline(history.source), history) ||
      !layer_triggers(*mutation, given))
    return run_slots(nullptr, given);
  if (mutation->stale) return run_slots(nullptr, history.last_call->recall(*mutation->stale, given, history.source));
  run_slots(mutation, given);
}

}  // namespace thinmm::mutation
