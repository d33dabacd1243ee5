#include "conformance/mutation/grammar.hpp"

#include <algorithm>

#include "reference/random.hpp"

namespace thinmm::mutation {
namespace {

using reference::Random;
using Sizes = std::vector<std::int64_t>;

std::int64_t pick(Random& random, const Sizes& values) { return values[random.next() % values.size()]; }

template <typename Enum>
Enum pick_between(Random& random, Enum first, Enum end) {
  return static_cast<Enum>(random.between(static_cast<std::int64_t>(first), static_cast<std::int64_t>(end) - 1));
}

Condition exactly(Measure measure, std::int64_t value) { return {measure, value, value, value}; }

// Projections of public models, whole or split over a few GPUs.
std::int64_t real_size(Random& random, Measure measure) {
  if (measure == Measure::kN) {
    return pick(random, {8,    64,   128,  160,   256,   384,   576,   896,   1024,   1280,   2304,  3072,
                         4096, 5120, 7168, 10240, 14336, 25600, 32000, 57344, 128256, 201088, 262144});
  }
  return pick(random, {64, 128, 192, 512, 896, 1024, 1408, 2048, 2560, 3696, 4096, 5120, 8192, 12800, 17408, 25600,
                       29568, 53248});
}

Condition draw_tokens(Random& random) {
  const Sizes edges{0,   1,   2,   4,   8,   16,  24,   32,   48,   64,   96,   128,  160,  192,   224,  256,
                    320, 384, 448, 512, 640, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 16384, 32768};
  // One decode batch, or one of the sizes at which engines capture graphs.
  if (random.one_in(5))
    return exactly(Measure::kM, random.one_in(4) ? 16 * random.between(17, 32) : random.between(1, 256));
  const auto first = static_cast<std::size_t>(random.between(0, std::ssize(edges) - 2));
  const std::int64_t least = edges[first] + 1;
  if (random.one_in(5)) return {Measure::kM, least, kUnbounded, least + 8};
  const std::int64_t most = edges[std::min(edges.size() - 1, first + (random.one_in(3) ? 2 : 1))];
  return {Measure::kM, least, most, most};
}

// From the power of two below a real size: up to the next one, or without end.
Condition draw_extent(Random& random, Measure measure, std::int64_t size) {
  std::int64_t below = 1;
  while (2 * below < size) below *= 2;
  return {measure, below + 1, random.one_in(3) ? kUnbounded : 2 * below, size};
}

// Any partial last tile, or one that is at most or more than half full.
Condition draw_remainder(Random& random, Measure measure) {
  const std::int64_t tile = pick(random, {8, 16, 32, 64, 128, 256});
  const std::int64_t half = random.between(0, 2);
  const std::int64_t least = half == 2 ? (tile / 2) + 1 : 1;
  const std::int64_t most = half == 1 ? tile / 2 : tile - 1;
  return {measure, least, most, tile + random.between(least, most), tile};
}

Condition draw_layout(Random& random) {
  const Measure measure = pick_between(random, Measure::kXAlignment, Measure::kCall);
  if (measure >= Measure::kXPad && random.one_in(3)) {
    const std::int64_t large = pick(random, {1024, 32768, 65536, 131072});
    return {measure, large, kUnbounded, large};
  }
  if (measure >= Measure::kXPad)
    return random.one_in(2) ? Condition{measure, 1, kUnbounded, 64} : Condition{measure, 1, 7, 3, 8};
  const std::int64_t bytes = pick(random, {2, 4, 8, 16, 32, 64, 128});
  return {measure, random.one_in(2) ? 1 : bytes, bytes, bytes};
}

Condition draw_history(Random& random) {
  if (random.one_in(6)) return {Measure::kTokensLost, 1, kUnbounded, 1};
  const std::int64_t call = pick(random, {1, 2, 3, 4, 16, 64, 100, 256, 257, 1000, 1024, 4096, 32768, 65536});
  if (random.one_in(3)) return exactly(Measure::kCall, call);
  if (call == 1 || random.one_in(2)) return {Measure::kCall, call + 1, kUnbounded, call + 1};
  return {Measure::kCall, 0, 0, call, call};
}

Condition draw_flag(Random& random) { return exactly(pick_between(random, Measure::kF32Weights, Measure::kXRow), 1); }

Condition draw_value(Random& random) {
  if (random.one_in(5)) return exactly(Measure::kBiasEntry, random.between(0, std::ssize(kBiasEntries) - 1));
  const bool of_weights = random.one_in(3);
  const Pattern pattern = pick_between(random, Pattern::kZero, of_weights ? Pattern::kOneSign : Pattern::kCount);
  return exactly(of_weights ? Measure::kWRow : Measure::kXRow, static_cast<std::int64_t>(pattern));
}

Condition draw_condition(Random& random) {
  const std::int64_t lot = random.between(0, 11);
  if (lot < 3) return draw_tokens(random);
  const Measure side = lot == 3 ? Measure::kN : Measure::kK;
  if (lot < 5) return draw_extent(random, side, real_size(random, side));
  if (lot == 5) return draw_remainder(random, pick_between(random, Measure::kM, Measure::kXAlignment));
  if (lot < 8) return lot == 6 ? draw_layout(random) : draw_history(random);
  return lot == 8 ? draw_flag(random) : draw_value(random);
}

bool is_one_m(const Condition& condition) {
  return (condition.measure == Measure::kM || condition.measure == Measure::kLoad) && condition.least == condition.most;
}

// A flag often has code of its own. A late call on such a plan, or one exact M, is beyond what a gate can afford.
bool draws_flag_too(Random& random, const std::vector<Condition>& trigger) {
  return trigger.size() == 1 && trigger[0].measure != Measure::kCall && !is_one_m(trigger[0]) && random.one_in(4);
}

// A class of sizes, not one M, and no larger than a host can afford beside another.
Condition draw_class(Random& random) {
  constexpr std::int64_t kMostExtent = 16384;
  for (;;) {
    const Condition size = draw_condition(random);
    if (size.measure <= Measure::kK && !is_one_m(size) && size.example <= kMostExtent) return size;
  }
}

// Any gap between rows, or any start short of an alignment.
Condition draw_loose_layout(Random& random) {
  const Measure measure = pick_between(random, Measure::kXAlignment, Measure::kCall);
  if (measure >= Measure::kXPad) return {measure, 1, kUnbounded, 64};
  const std::int64_t bytes = pick(random, {8, 16, 64});
  return {measure, 1, bytes, bytes};
}

std::vector<Condition> draw_two_sizes(Random& random) {
  constexpr std::int64_t kMostProduct = std::int64_t{1} << 17U;
  if (random.one_in(2)) return {draw_class(random), draw_loose_layout(random)};
  for (;;) {
    const Condition first = draw_class(random);
    const Condition second = draw_class(random);
    if (first.measure != second.measure && first.example * second.example <= kMostProduct) return {first, second};
  }
}

// Every call remembers, or those on one side of a kernel's threshold.
std::vector<Condition> draw_threshold(Random& random) {
  const std::int64_t edge = pick(random, {0, 0, 0, 8, 16, 32, 64, 128, 256});
  const bool below = edge > 0 && random.one_in(2);
  return {below ? Condition{Measure::kM, 1, edge, edge} : Condition{Measure::kM, edge + 1, kUnbounded, edge + 8}};
}

// Half of all sums round the same either way, so a lost rounding is wrong only among many.
void draw_scope(Random& random, bool slight, Mutation& mutation) {
  mutation.scope = pick_between(random, Scope{}, slight ? Scope::kLastColumn : Scope::kCount);
  if (random.one_in(3)) mutation.scope = Scope::kAll;
  mutation.phase = random.between(0, 7);
}

Mutation draw_for_projection(Random& random) {
  const std::int64_t lot = random.between(0, 7);
  if (lot == 0)
    return {.trigger = draw_threshold(random), .stale = pick_between(random, Argument{}, Argument::kRouting)};
  Mutation mutation{.trigger = lot < 3 ? draw_two_sizes(random) : std::vector{draw_condition(random)}};
  if (draws_flag_too(random, mutation.trigger)) mutation.trigger.push_back(draw_flag(random));
  mutation.effect = pick_between(random, Effect{}, Effect::kCount);
  draw_scope(random, mutation.effect >= Effect::kTruncates, mutation);
  return mutation;
}

namespace experts {

// The inner and the hidden size are multiples of 8.
Condition draw_partial_tile(Random& random) {
  const Measure measure = random.one_in(2) ? Measure::kLoad : pick_between(random, Measure::kM, Measure::kXAlignment);
  for (;;) {
    const Condition size = draw_remainder(random, measure);
    if (measure == Measure::kM || measure == Measure::kLoad || size.example % 8 == 0) return size;
  }
}

// The real sizes are those of public models, whole or split over a few GPUs.
Condition draw_size(Random& random) {
  const std::int64_t lot = random.between(0, 9);
  if (lot < 4) {
    Condition tokens = draw_tokens(random);
    if (lot < 2) tokens.measure = Measure::kLoad;
    return tokens;
  }
  if (lot == 4) return draw_extent(random, Measure::kK, pick(random, {512, 1024, 2048, 2880, 4096, 5120, 7168}));
  if (lot == 5) return draw_extent(random, Measure::kN, pick(random, {96, 192, 384, 768, 1408, 2048, 3584, 14336}));
  if (lot == 6) return draw_extent(random, Measure::kExperts, pick(random, {8, 16, 32, 60, 128, 160, 256, 384, 512}));
  if (lot > 7) return draw_partial_tile(random);
  const std::int64_t top_k = pick(random, {1, 2, 3, 4, 6, 8, 9, 10, 16, 32});
  return top_k > 1 && random.one_in(2) ? draw_extent(random, Measure::kTopK, top_k) : exactly(Measure::kTopK, top_k);
}

Condition draw_routing(Random& random) {
  if (!random.one_in(4)) return exactly(Measure::kSlot, random.between(0, static_cast<int>(SlotPattern::kCount) - 1));
  const std::int64_t id = pick(random, {8, 16, 32, 64, 128, 256});
  return {Measure::kId, id, kUnbounded, id};
}

// x and y are aligned to 16 bytes, and so are their rows.
Condition draw_layout(Random& random) {
  const bool of_x = random.one_in(2);
  if (random.one_in(2)) return {of_x ? Measure::kXPad : Measure::kYPad, 1, kUnbounded, 64};
  const std::int64_t bytes = pick(random, {16, 64});
  return {of_x ? Measure::kXAlignment : Measure::kYAlignment, 1, bytes, bytes};
}

Condition draw_flag(Random& random) {
  if (random.one_in(2)) return exactly(Measure::kActivation, random.between(THINMM_GELU, THINMM_GELU_TANH));
  return exactly(random.one_in(2) ? Measure::kCompact : Measure::kBatchInvariant, 1);
}

Condition draw_condition(Random& random) {
  const std::int64_t lot = random.between(0, 11);
  if (lot < 6) return draw_size(random);
  if (lot < 8) return draw_routing(random);
  if (lot < 10) return lot == 8 ? draw_layout(random) : draw_history(random);
  return lot == 10 ? draw_flag(random)
                   : exactly(Measure::kXRow, random.between(0, static_cast<int>(Pattern::kCount) - 1));
}

// A class of sizes with another, a layout or a kind of slot. A load is not combined with what it follows from.
std::vector<Condition> draw_pair(Random& random) {
  constexpr std::int64_t kMostProduct = std::int64_t{1} << 15U;
  const std::int64_t lot = random.between(0, 3);
  for (;;) {
    const Condition first = draw_size(random);
    const Condition second = lot < 2 ? draw_size(random) : (lot == 2 ? draw_layout(random) : draw_routing(random));
    const bool has_load = first.measure == Measure::kLoad || second.measure == Measure::kLoad;
    const bool has_m = first.measure == Measure::kM || second.measure == Measure::kM;
    if (first.measure == second.measure || (has_load && has_m) || is_one_m(first) || is_one_m(second)) continue;
    const bool two_sizes = lot < 2 || second.measure == Measure::kId;
    if (first.example * (two_sizes ? second.example : 2) <= kMostProduct) return {first, second};
  }
}

Argument draw_argument(Random& random) {
  for (;;) {
    const Argument argument = pick_between(random, Argument{}, Argument::kCount);
    if (argument < Argument::kFirstRow || argument > Argument::kBias) return argument;
  }
}

Mutation draw(Random& random) {
  const std::int64_t lot = random.between(0, 7);
  if (lot == 0) return {.trigger = draw_threshold(random), .stale = draw_argument(random), .of_experts = true};
  Mutation mutation{.trigger = lot < 3 ? draw_pair(random) : std::vector{draw_condition(random)}, .of_experts = true};
  if (draws_flag_too(random, mutation.trigger)) mutation.trigger.push_back(draw_flag(random));
  mutation.slots = pick_between(random, Slots{}, Slots::kCount);
  if (random.one_in(2)) {
    mutation.slot_effect = pick_between(random, SlotEffect{}, SlotEffect::kCount);
    draw_scope(random, mutation.slot_effect >= SlotEffect::kOtherActivation, mutation);
    return mutation;
  }
  mutation.effect = pick_between(random, Effect{}, Effect::kCount);
  if (!is_in_store(mutation.effect)) mutation.matrix = static_cast<thinmm_expert_matrix>(random.between(0, 2));
  draw_scope(random, mutation.effect >= Effect::kTruncates, mutation);
  return mutation;
}

}  // namespace experts
}  // namespace

Mutation draw(std::uint64_t seed, std::uint64_t index) {
  Random random{seed, index};
  return index % 4 == 3 ? experts::draw(random) : draw_for_projection(random);
}

}  // namespace thinmm::mutation
