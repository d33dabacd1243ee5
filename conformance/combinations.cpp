// The other checks vary one thing at a time. Here each option meets each class of size, and every other option.
#include <array>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Call;
using reference::Weights;

using Option = void (*)(Weights&, Call&);

constexpr auto kOptions = std::to_array<Option>({
    [](Weights& w, Call&) { w.dtype = reference::Dtype::kF32; },
    [](Weights& w, Call&) { w.y_f32 = true; },
    [](Weights& w, Call&) { w.compact = true; },
    [](Weights& w, Call&) { w.batch_invariant = true; },
    [](Weights& w, Call&) { w.layout.pad = 8; },
    [](Weights& w, Call&) { w.layout.offset = 1; },
    [](Weights&, Call& call) { call.bias = call.full_bias = true; },
    [](Weights& w, Call& call) { call.first_row = w.n / 2; },
    [](Weights&, Call& call) { call.x.pad = 8; },
    [](Weights&, Call& call) { call.x.offset = 1; },
    [](Weights&, Call& call) { call.y.pad = 8; },
    [](Weights&, Call& call) { call.y.offset = 1; },
    [](Weights&, Call& call) { call.family = reference::XFamily::kPruned; },
    [](Weights&, Call& call) { call.family = reference::XFamily::kActivations; },
    [](Weights&, Call& call) { call.family = reference::XFamily::kNonFinite; },
});

void run_with(CheckRun& run, Subject subject, const Counts& counts, std::initializer_list<Option> options) {
  Call how;
  for (const Option option : options) option(subject.weights, how);
  subject.weights.y_f32 = subject.weights.y_f32 && subject.weights.dtype == reference::Dtype::kBf16;
  const bool flags = subject.weights.y_f32 || subject.weights.compact || subject.weights.batch_invariant;
  if ((flags && run.traits().no_flags) || (how.bias && run.traits().no_bias)) return;
  run.run(subject.calls(counts, how));
}

}  // namespace

void combinations(CheckRun& run) {
  const Subject smallest = run.smallest_shape().value_or(run.shape(128, 512));
  const Counts few = run.reduced() ? Counts{1, 9} : Counts{1, 9, 33, 130};
  for (std::size_t first = 0; first < kOptions.size(); ++first) {
    for (std::size_t second = 0; second < first; ++second) {
      run_with(run, smallest, few, {kOptions.at(first), kOptions.at(second)});
    }
  }
  if (run.options().small) return;
  const Counts classes{2,   3,   5,   16,  17,  25,  33,  49,  65,   97,   129,
                       161, 193, 225, 257, 321, 385, 513, 769, 1025, 2049, 4097};
  for (const Option option : kOptions) run_with(run, smallest, classes, {option});
  for (const Subject& subject : {run.shape(37, 255), run.shape(72, 520), run.shape(smallest.weights.n, 14336),
                                 run.shape(14336, smallest.weights.k)}) {
    for (const Option option : kOptions) run_with(run, subject, run.reduced() ? Counts{1, 6} : few, {option});
  }
}

}  // namespace thinmm::conformance::checks
