// Generated faults: a trigger, which says in which calls a kernel goes wrong, and an effect, which says how.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "thinmm/experts.h"

namespace thinmm::mutation {

// What a kernel may branch on. For experts N and K are the shape of gate: the inner and the hidden size.
enum class Measure : std::uint8_t {
  kM,
  kN,
  kK,
  kXAlignment,  // in bytes, at most 256
  kYAlignment,
  kWAlignment,
  kXPad,  // in elements
  kYPad,
  kWPad,
  kCall,        // of its plan, from 1
  kTokensLost,  // since the plan's last call
  kF32Weights,  // this and the next five are 0 or 1
  kYF32,
  kCompact,
  kBatchInvariant,
  kBias,
  kSliced,
  kXRow,  // a Pattern, which confines the effect to the outputs of the rows that have it
  kWRow,
  kBiasEntry,  // an index into kBiasEntries, which the bias holds
  kExperts,    // this and the rest are for experts alone
  kTopK,
  kActivation,
  kLoad,  // the tokens of one expert. This and the next two confine the effect to the slots that meet them
  kId,
  kSlot,  // a SlotPattern
  kCount
};

enum class Pattern : std::uint8_t {
  kZero,
  kZeroBlock,  // 16 aligned zeros, and other values
  kNegativeZero,
  kSubnormal,
  kOutlier,    // an entry of 2^6 or more
  kMassive,    // of 2^13 or more
  kSmall,      // none above 2^-8, and not zero
  kOneSign,    // no entry is negative, and several are positive
  kConstant,   // and not zero
  kRepeated,   // equal to the row before
  kBesideNan,  // the next row is not finite
  kCount
};

enum class SlotPattern : std::uint8_t {
  kEmpty,       // its id is -1
  kStray,       // or otherwise outside the range
  kAfterEmpty,  // it has an expert, and the token's slot before it has none
  kRepeated,    // an earlier slot of the token has its expert
  kZeroWeight,
  kNegativeWeight,
  kCount
};

// The last stands for any entry of its size or more.
inline constexpr std::array<float, 5> kBiasEntries{-INFINITY, INFINITY, NAN, 0, -0x1p13F};

// What a kernel may leave out of the key under which it remembers the last call.
enum class Argument : std::uint8_t {
  kX,
  kM,
  kLdx,
  kY,
  kLdy,
  kFirstRow,  // this and the next two are for a projection alone
  kRows,
  kBias,
  kWeights,
  kRouting,  // its addresses. This and the rest are for experts alone
  kTopK,
  kActivation,
  kIds,  // their values
  kSlotWeights,
  kCount
};

inline constexpr std::int64_t kUnbounded = INT64_MAX;

// Holds where the measure, or with a modulus its remainder, lies from `least` to `most`.
struct Condition {
  Measure measure = Measure::kM;
  std::int64_t least = 1;
  std::int64_t most = 1;
  std::int64_t example = 1;  // a value that satisfies it, and that real models have
  std::int64_t modulus = 0;

  [[nodiscard]] bool holds_for(std::int64_t value) const {
    if (modulus != 0) value %= modulus;
    return value >= least && value <= most;
  }
};

enum class Effect : std::uint8_t {
  kDropsFirstTerm,
  kDropsLastTerm,
  kDropsLastTile,  // of 16 along K, whole or not
  kRepeatsLastTerm,
  kWrongRowOfX,
  kWrongRowOfW,
  kLeavesUnwritten,
  kGivesNan,
  kWritesBeforeY,
  kWritesPastRow,
  kWritesToX,
  kTruncates,  // this and the rest are lost roundings
  kBf16Partials,
  kSevenBitWeights,
  kCount
};

// Else it is in the sum.
constexpr bool is_in_store(Effect effect) {
  return effect == Effect::kLeavesUnwritten || (effect >= Effect::kWritesBeforeY && effect <= Effect::kWritesToX);
}

// What only experts can get wrong.
enum class SlotEffect : std::uint8_t {
  kDropsSlot,
  kAddsSlotTwice,
  kNeighbouringExpert,
  kWeightOfNextSlot,
  kWeightOfNextToken,
  kIgnoresWeight,
  kWeightsX,  // in place of the result
  kSwapsGateAndUp,
  kOtherActivation,  // this and the rest are about as slight as a rounding
  kTruncatesH,
  kRoundsWeight,
  kRoundsWeightedSlot,
  kCount
};

// Which of a token's slots an effect strikes.
enum class Slots : std::uint8_t { kAll, kFirst, kLast, kCount };

// The elements of y that an effect strikes.
enum class Scope : std::uint8_t {
  kAll,
  kFirstRow,
  kLastRow,
  kEveryEighthRow,
  kLastColumn,  // this and the rest may be a single element
  kEveryEighthColumn,
  kLastElement,
  kCount
};

struct Mutation {
  std::vector<Condition> trigger;  // all must hold
  Effect effect = Effect::kDropsFirstTerm;
  Scope scope = Scope::kAll;
  std::int64_t phase = 0;  // which of every eight
  // If set, it replaces the effect: a call that differs from the last in this alone gets the last one's.
  std::optional<Argument> stale;

  bool of_experts = false;
  thinmm_expert_matrix matrix = THINMM_DOWN;  // whose product the effect strikes; the scope's columns are its outputs
  std::optional<SlotEffect> slot_effect;      // if set, it replaces the effect
  Slots slots = Slots::kAll;

  // Null if the trigger has none on this measure.
  [[nodiscard]] const Condition* condition_on(Measure measure) const {
    const auto found = std::ranges::find(trigger, measure, &Condition::measure);
    return found == trigger.end() ? nullptr : &*found;
  }
};

// A function of its arguments alone. Every fourth index is of experts. The result may be harmless: witness.hpp tells.
Mutation draw(std::uint64_t seed, std::uint64_t index);

}  // namespace thinmm::mutation
