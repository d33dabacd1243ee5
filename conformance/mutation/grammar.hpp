// Generated faults: a trigger, which says in which calls a kernel goes wrong, and an effect, which says how.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace thinmm::mutation {

// What a kernel may branch on.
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

// The last stands for any entry of its size or more.
inline constexpr std::array<float, 5> kBiasEntries{-INFINITY, INFINITY, NAN, 0, -0x1p13F};

// What a kernel may leave out of the key under which it remembers the last call.
enum class Argument : std::uint8_t { kX, kM, kLdx, kY, kLdy, kFirstRow, kRows, kBias, kWeights, kCount };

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
};

// A function of its arguments alone. The result may be harmless: witness.hpp tells.
Mutation draw(std::uint64_t seed, std::uint64_t index);

// "stale state" or "two sizes", or else for the first condition "size", "alignment", "call count", "flag" or "value".
const char* kind_of(const Mutation& mutation);

std::string describe(const Mutation& mutation);

}  // namespace thinmm::mutation
