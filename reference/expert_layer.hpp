// What describes a layer of experts, in workloads and in cases. Its hidden size is the n and the k of either.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace thinmm::reference {

// In the order of thinmm_activation.
enum class Activation : std::uint8_t { kSilu, kGelu, kGeluTanh, kLast = kGeluTanh };

// Weights that take rounding out of the way, so that y shows one thing to the last bit. A selector has one entry of
// 1 or -1 in each row; the seed says which part of the inner size it reaches, if that exceeds the hidden size.
enum class Probe : std::uint8_t {
  kNone,
  kGate,        // up is all ones and down a selector: a small identity x shows each weight of gate
  kUp,          // likewise, with gate all ones
  kDown,        // gate and up are selectors
  kActivation,  // down is a selector: any x shows the rounded product of the activation with up
  kSums,        // gate is 32, up and down hold -1, 0 and 1: with identity x, BF16 holds every part of every sum
  kLast = kSums
};

// Unless a family says otherwise, a token's experts differ as far as there are enough, and its weights sum to about 1.
enum class Routing : std::uint8_t {
  kOneExpert,  // every token has the same ids
  kUniform,
  kSkewed,        // a few experts get most tokens
  kEmptyExperts,  // only every fourth expert gets any
  kTileEdges,     // runs of tokens share their experts, with lengths at and beside multiples of 8 to 256
  kRepeated,      // a token has one or two different ids
  kInTurn,        // each run of 256 tokens goes to the next expert, with weight 1
  kZeroWeights,   // half of the weights are zeros of either sign, and some are negative
  kEmptySlots,    // a third of the ids are -1, and their weights NaN
  kPadded,        // in three tokens of eight all ids are -1, and x and the weights NaN
  kStrayIds,      // a third of the ids are outside the range in other ways, and their weights NaN
  kLast = kStrayIds
};

struct Experts {
  std::int64_t count = 1;
  std::int64_t inner = 8;
  std::int64_t top_k = 1;
  Activation activation = Activation::kSilu;
  Probe probe = Probe::kNone;

  bool operator==(const Experts&) const = default;
};

// Their weights are one matrix with `hidden` columns: gate_up, and then down as it lies in memory.
constexpr std::int64_t stored_rows(const Experts& experts) { return 3 * experts.count * experts.inner; }

// Why there can be no such layer; empty if there can.
std::string objection_to(const Experts& experts, std::int64_t hidden);

// "128 experts 768x2048 top 8", with the shape of gate.
std::string describe(const Experts& experts, std::int64_t hidden);

// Files hold these words, so they never change.
std::string_view name_of(Activation activation);
std::string_view name_of(Probe probe);
std::string_view name_of(Routing routing);

}  // namespace thinmm::reference
