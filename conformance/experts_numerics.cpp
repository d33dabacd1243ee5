// Where experts round, and whether they keep their weights.
#include <tuple>
#include <utility>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Activation;
using reference::Probe;

// Each column of the identity goes to each expert. x is so small that every activation just halves it.
void show_weights(CheckRun& run, Subject subject, Probe probe) {
  reference::Weights& weights = subject.weights;
  weights.experts->probe = probe;
  const auto windows = static_cast<std::uint64_t>((weights.experts->inner + weights.k - 1) / weights.k);
  for (std::uint64_t window = 0; window < windows; ++window, ++weights.seed) {
    reference::Case test{.plans = {weights}};
    reference::Call how{.family = XFamily::kIdentity, .scale = -20, .routing = reference::Routing::kInTurn};
    test.steps.push_back({.repeats = 8, .call = subject.call(1, how)});
    for (; std::cmp_less(how.seed * reference::kPoolRows, weights.k); ++how.seed)
      test.steps.push_back({.call = subject.call(weights.experts->count * reference::kPoolRows, how)});
    run.run(test);
  }
}

}  // namespace

void experts_rounding(CheckRun& run) {
  std::vector<Subject> subjects{run.experts(72, {5, 72, 3})};
  if (!run.reduced()) subjects.insert(subjects.end(), {run.experts(2048, {2, 136, 1}), run.experts(72, {3, 2056, 2})});
  const Counts counts = run.counts(run.reduced() ? Counts{1, 16} : Counts{1, 2, 16, 300});
  for (Subject subject : subjects) {
    subject.weights.experts->probe = Probe::kActivation;
    for (const Activation activation : {Activation::kSilu, Activation::kGelu, Activation::kGeluTanh}) {
      subject.weights.experts->activation = activation;
      run_on_both_routes(run, subject.calls(counts, {.family = kDense}));
    }
  }
}

void experts_exact(CheckRun& run) {
  const Counts counts = run.counts(run.reduced() ? Counts{1, 5} : Counts{1, 2, 16, 300});
  for (Subject subject : expert_sizes(run)) {
    subject.weights.experts->probe = Probe::kSums;
    run_on_both_routes(run, subject.calls(counts, {.family = XFamily::kIdentity}));
  }
}

void experts_probes(CheckRun& run) {
  const Subject wide = run.reduced() ? run.experts(24, {2, 16, 1}) : run.experts(520, {2, 264, 1});
  const Subject deep = run.reduced() ? run.experts(16, {2, 24, 1}) : run.experts(136, {3, 264, 1});
  for (const Probe probe : {Probe::kGate, Probe::kUp, Probe::kDown}) {
    show_weights(run, wide, probe);
    show_weights(run, deep.with(WeightFamily::kPruned), probe);
  }
}

void experts_families(CheckRun& run) {
  using Data = std::tuple<WeightFamily, XFamily, int>;
  const Subject subject = run.reduced() ? run.experts(64, {4, 32, 2}) : run.experts(264, {4, 136, 2});
  const Counts counts = run.counts(run.reduced() ? Counts{1, 17} : Counts{1, 17, 150});
  for (const auto& [weights, x, scale] :
       {Data{WeightFamily::kHeavyTails, XFamily::kOutliers, 0}, Data{WeightFamily::kPruned, XFamily::kPruned, 0},
        Data{WeightFamily::kBlockSparse, XFamily::kActivations, 0}, Data{WeightFamily::kWideRange, kDense, 0},
        Data{WeightFamily::kIntegers, XFamily::kIntegers, 0}, Data{WeightFamily::kZeros, kDense, 0},
        Data{WeightFamily::kNormal, XFamily::kZeros, 0}, Data{WeightFamily::kNormal, XFamily::kNonFinite, 0},
        Data{WeightFamily::kNonFinite, kDense, 0}, Data{WeightFamily::kNormal, kDense, reference::kLeastExpertScale}}) {
    run_on_both_routes(run, subject.with(weights).calls(counts, {.family = x, .scale = scale}));
  }
  // Gates of several hundred, whose exponentials overflow.
  for (const Activation activation : {Activation::kSilu, Activation::kGelu, Activation::kGeluTanh}) {
    Subject other = subject;
    other.weights.experts->activation = activation;
    run_on_both_routes(run, other.calls(counts, {.family = kDense, .scale = reference::kMaxExpertScale}));
  }
}

void experts_unpack(CheckRun& run) {
  const auto unpack = [&](const reference::Weights& weights) {
    run.run({.plans = {weights}, .steps = {{.op = reference::Op::kUnpack}}});
  };
  for (Subject subject : {run.experts(8, {2, 8, 1}), run.experts(264, {3, 136, 1})}) {
    subject.weights.compact = true;
    for (const WeightFamily family : {WeightFamily::kNormal, WeightFamily::kPruned, WeightFamily::kWideRange})
      unpack(subject.with(family).weights);
    // Any bits at all, from the middle of the first gate into its up.
    const std::int64_t inner = subject.weights.experts->inner;
    subject.weights.patches = {{.row = inner / 2, .rows = inner, .cols = subject.weights.k, .random_bits = ~0U}};
    unpack(subject.weights);
  }
}

}  // namespace thinmm::conformance::checks
