// The other checks vary one thing at a time. Here flags, layouts and values meet the classes of size, and every flag.
#include <algorithm>
#include <array>
#include <span>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Call;
using reference::WeightFamily;
using reference::Weights;
using reference::XFamily;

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

constexpr auto kValues = std::to_array<Option>({
    [](Weights& w, Call&) { w.family = WeightFamily::kPruned; },
    [](Weights& w, Call&) { w.family = WeightFamily::kBlockSparse; },
    [](Weights& w, Call&) { w.family = WeightFamily::kWideRange; },
    [](Weights& w, Call& call) { w.family = WeightFamily::kTiny, call.scale = 60; },
    [](Weights& w, Call& call) { w.family = WeightFamily::kWideRange, call.family = XFamily::kTiny; },
    [](Weights&, Call& call) { call.family = XFamily::kPruned; },
    [](Weights&, Call& call) { call.family = XFamily::kActivations; },
    [](Weights&, Call& call) { call.family = XFamily::kNonFinite; },
});

constexpr Option kWithoutProbes = [](Weights&, Call& call) { call.family = kDense; };

using Options = std::vector<Option>;

Options joined(std::initializer_list<std::span<const Option>> groups) {
  Options all;
  for (const std::span<const Option> group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

void run_with(CheckRun& run, Subject subject, const Counts& counts, const Options& options) {
  Call how{.first_x = 4};
  for (const Option option : options) option(subject.weights, how);
  const bool flags = subject.weights.y_f32 || subject.weights.compact || subject.weights.batch_invariant;
  if ((flags && run.traits().no_flags) || (how.bias && run.traits().no_bias)) return;
  subject.weights.y_f32 = subject.weights.y_f32 && subject.weights.dtype == reference::Dtype::kBf16;
  run.run(subject.calls(counts, how));
}

}  // namespace

void combinations(CheckRun& run) {
  const Subject smallest = run.smallest_shape().value_or(run.shape(128, 512));
  const Counts few = run.reduced() ? Counts{1, 12} : Counts{1, 12, 33, 130};
  const Options all = joined({kFlagOptions, kLayouts<1>, kLayouts<8>, kValues});
  for (std::size_t first = 0; first < kFlagOptions.size(); ++first) {
    for (std::size_t second = first + 1; second < all.size(); ++second)
      run_with(run, smallest, few, {all[first], all[second]});
  }
  if (run.options().small) return;

  const Counts decode{2, 3, 5, 16, 17, 25, 33, 49, 65, 97, 129, 161, 193, 225, 255};
  const Counts beyond{257, 321, 385, 449, 513, 641, 769, 1025, 1537, 2049, 3073, 4097, 6145};
  for (const Option option : all) {
    run_with(run, smallest, decode, {option});
    run_with(run, smallest, std::ranges::count(kFlagOptions, option) > 0 ? beyond : Counts{300, 1025},
             {kWithoutProbes, option});
    for (const Subject& ragged : {run.shape(37, 255), run.shape(127, 136)}) run_with(run, ragged, {1, 9}, {option});
  }
  for (std::int64_t size = 8; size <= 16384; size *= 2) {
    for (const Subject& subject : {run.shape(size, smallest.weights.k), run.shape(smallest.weights.n, size)}) {
      for (const Option flag : kFlagOptions) run_with(run, subject, run.reduced() ? Counts{9} : Counts{9, 33}, {flag});
    }
  }
}

}  // namespace thinmm::conformance::checks
