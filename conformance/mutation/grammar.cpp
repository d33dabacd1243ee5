#include "conformance/mutation/grammar.hpp"

#include <algorithm>
#include <span>

#include "reference/random.hpp"

namespace thinmm::mutation {
namespace {

using reference::Random;
using Sizes = std::vector<std::int64_t>;

constexpr std::int64_t kUnbounded = INT64_MAX;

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
Condition draw_extent(Random& random, Measure measure) {
  const std::int64_t size = real_size(random, measure);
  std::int64_t below = 1;
  while (2 * below < size) below *= 2;
  return {measure, below + 1, random.one_in(3) ? kUnbounded : 2 * below, size};
}

// Any partial last tile, or one that is at most or more than half full.
Condition draw_remainder(Random& random) {
  const Measure measure = pick_between(random, Measure::kM, Measure::kXAlignment);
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
  if (lot < 5) return draw_extent(random, lot == 3 ? Measure::kN : Measure::kK);
  if (lot == 5) return draw_remainder(random);
  if (lot < 8) return lot == 6 ? draw_layout(random) : draw_history(random);
  return lot == 8 ? draw_flag(random) : draw_value(random);
}

bool is_one_m(const Condition& condition) {
  return condition.measure == Measure::kM && condition.least == condition.most;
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
Mutation draw_stale(Random& random) {
  const std::int64_t edge = pick(random, {0, 0, 0, 8, 16, 32, 64, 128, 256});
  const bool below = edge > 0 && random.one_in(2);
  return {.trigger = {below ? Condition{Measure::kM, 1, edge, edge}
                            : Condition{Measure::kM, edge + 1, kUnbounded, edge + 8}},
          .stale = pick_between(random, Argument{}, Argument::kCount)};
}

template <typename Enum>
std::string word_for(Enum value, std::initializer_list<const char*> words) {
  return std::span(words)[static_cast<std::size_t>(value)];
}

std::string describe(const Condition& condition) {
  if (condition.measure == Measure::kBiasEntry)
    return "a bias that holds " + word_for(condition.least, {"-Inf", "Inf", "NaN", "a zero", "a large entry"});
  std::string text = word_for(
      condition.measure, {"M", "N", "K", "x's alignment", "y's alignment", "W's alignment", "x's pad", "y's pad",
                          "W's pad", "the call's number", "M's fall", "FP32 weights", "THINMM_Y_F32", "THINMM_COMPACT",
                          "THINMM_BATCH_INVARIANT", "a bias", "a slice", "a row of x", "a row of W"});
  if (condition.measure >= Measure::kXRow) {
    return text +
           word_for(condition.least, {" of zeros", " with a block of zeros", " with -0", " with a subnormal",
                                      " with an outlier", " with a massive entry", " that is small", " of one sign",
                                      " that is constant", " that is repeated", " beside a NaN"});
  }
  if (condition.measure >= Measure::kF32Weights) return text;
  if (condition.modulus != 0) text += " % " + std::to_string(condition.modulus);
  text += " = " + std::to_string(condition.least);
  if (condition.most == kUnbounded) return text + " or more";
  return condition.most == condition.least ? text : text + " to " + std::to_string(condition.most);
}

}  // namespace

Mutation draw(std::uint64_t seed, std::uint64_t index) {
  Random random{seed, index};
  const std::int64_t lot = random.between(0, 7);
  if (lot == 0) return draw_stale(random);
  Mutation mutation{.trigger = lot < 3 ? draw_two_sizes(random) : std::vector{draw_condition(random)}};
  // A flag often has code of its own. A late call on such a plan, or one exact M, is beyond what a gate can afford.
  const Condition& first = mutation.trigger.front();
  const bool rare = first.measure == Measure::kCall || is_one_m(first);
  if (!rare && mutation.trigger.size() == 1 && random.one_in(4)) mutation.trigger.push_back(draw_flag(random));
  mutation.effect = pick_between(random, Effect{}, Effect::kCount);
  // Half of all sums round the same either way, so a lost rounding is wrong only among many.
  mutation.scope =
      pick_between(random, Scope{}, mutation.effect >= Effect::kTruncates ? Scope::kLastColumn : Scope::kCount);
  if (random.one_in(3)) mutation.scope = Scope::kAll;
  mutation.phase = random.between(0, 7);
  return mutation;
}

const char* kind_of(const Mutation& mutation) {
  if (mutation.stale) return "stale state";
  if (mutation.trigger.size() == 2 && mutation.trigger.back().measure <= Measure::kWPad) return "two sizes";
  const Measure measure = mutation.trigger.front().measure;
  if (measure <= Measure::kK) return "size";
  if (measure <= Measure::kWPad) return "alignment";
  if (measure <= Measure::kTokensLost) return "call count";
  return measure <= Measure::kSliced ? "flag" : "value";
}

std::string describe(const Mutation& mutation) {
  std::string text;
  for (const Condition& condition : mutation.trigger) text += (text.empty() ? "with " : " and ") + describe(condition);
  if (mutation.stale) {
    return text + ", keeps the last call's " +
           word_for(*mutation.stale, {"x", "m", "ldx", "y", "ldy", "first_row", "rows", "bias", "weights"});
  }
  text +=
      word_for(mutation.effect, {", drops the first term", ", drops the last term", ", drops the last tile of K",
                                 ", repeats the last term", ", takes the wrong row of x", ", takes the wrong row of W",
                                 ", writes nothing", ", gives NaN", ", writes before y", ", writes past a row of y",
                                 ", writes to x", ", truncates", ", keeps partial sums in BF16", ", drops a bit of W"});
  text += word_for(mutation.scope, {"", " in the first row", " in the last row", " in every eighth row",
                                    " in the last column", " in every eighth column", " in the last element"});
  const bool periodic = mutation.scope == Scope::kEveryEighthRow || mutation.scope == Scope::kEveryEighthColumn;
  return periodic ? text + " from " + std::to_string(mutation.phase) : text;
}

}  // namespace thinmm::mutation
