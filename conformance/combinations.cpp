// The other checks vary one thing at a time. Here two meet, with all else as in a plain call.
#include <array>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using Option = void (*)(Weights&, Call&);

constexpr auto kFlagOptions = std::to_array<Option>({
    [](Weights& w, Call&) { w.dtype = reference::Dtype::kF32; },
    [](Weights& w, Call&) { w.y_f32 = true; },
    [](Weights& w, Call&) { w.compact = true; },
    [](Weights& w, Call&) { w.batch_invariant = true; },
    [](Weights&, Call& call) { call.bias = call.full_bias = true; },
    [](Weights& w, Call& call) { call.first_row = w.n / 2; },
});

// A kernel may have one path for multiples of 16 bytes and another for the rest.
template <std::int64_t kElements>
constexpr auto kLayouts = std::to_array<Option>({
    [](Weights& w, Call&) { w.layout.pad = kElements; },
    [](Weights& w, Call&) { w.layout.offset = kElements; },
    [](Weights&, Call& call) { call.x.pad = kElements; },
    [](Weights&, Call& call) { call.x.offset = kElements; },
    [](Weights&, Call& call) { call.y.pad = kElements; },
    [](Weights&, Call& call) { call.y.offset = kElements; },
});

// As in a slice of the largest vocabulary's logits.
constexpr std::int64_t kLargePad = 262144;
constexpr auto kLargePitches = std::to_array<Option>({
    [](Weights& w, Call&) { w.layout.pad = kLargePad; },
    [](Weights&, Call& call) { call.x.pad = kLargePad; },
    [](Weights&, Call& call) { call.y.pad = kLargePad; },
});

constexpr auto kValues = std::to_array<Option>({
    [](Weights& w, Call&) { w.family = WeightFamily::kPruned; },
    [](Weights& w, Call&) { w.family = WeightFamily::kBlockSparse; },
    [](Weights& w, Call&) { w.family = WeightFamily::kWideRange; },
    [](Weights& w, Call& call) { w.family = WeightFamily::kTiny, call.scale = 60; },
    [](Weights& w, Call& call) { w.family = WeightFamily::kWideRange, call.family = XFamily::kTiny; },
    [](Weights&, Call& call) { call.family = XFamily::kPruned; },
    [](Weights&, Call& call) { call.family = XFamily::kActivations; },
    [](Weights&, Call& call) { call.family = XFamily::kSpecked; },
    [](Weights&, Call& call) { call.family = XFamily::kNonFinite; },
    [](Weights&, Call& call) { call.bias = call.masked_bias = true; },
});

constexpr Option kWithoutProbes = [](Weights&, Call& call) { call.family = kDense; };

using Options = std::vector<Option>;

void run_with(CheckRun& run, Subject subject, const Counts& counts, const Options& options) {
  Call how{.first_x = 4};
  for (const Option option : options) option(subject.weights, how);
  const bool flags = subject.weights.y_f32 || subject.weights.compact || subject.weights.batch_invariant;
  if ((flags && run.traits().no_flags) || (how.bias && run.traits().no_bias)) return;
  run.run(subject.calls(counts, how));
}

}  // namespace

void combinations(CheckRun& run) {
  const Subject smallest = run.smallest_shape().value_or(run.shape(128, 512));
  const Counts few = run.reduced() ? Counts{1, 12} : Counts{1, 12, 33, 130};
  const Options all = joined(kFlagOptions, kLayouts<1>, kLayouts<8>, kValues, kLargePitches);
  for (std::size_t first = 0; first < kFlagOptions.size(); ++first) {
    for (std::size_t second = first + 1; second < all.size(); ++second)
      run_with(run, smallest, few, {all[first], all[second]});
  }
  for (const Option pitch : kLargePitches) run_with(run, smallest, few, {pitch});
  if (run.options().small) return;

  const Counts decode{2, 3, 5, 16, 17, 25, 33, 49, 65, 97, 129, 161, 193, 225, 255};
  for (const Option option : joined(kFlagOptions, kLayouts<1>, kLayouts<8>, kValues)) {
    run_with(run, smallest, decode, {option});
    run_with(run, smallest, {300, 1025}, {kWithoutProbes, option});
    for (const Subject& ragged : {run.shape(37, 255), run.shape(127, 136)}) run_with(run, ragged, {1, 9}, {option});
  }
}

}  // namespace thinmm::conformance::checks
