// The bias, and the flags of thinmm_prepare.
#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

Counts option_counts(const CheckRun& run) { return run.reduced() ? Counts{1, 9} : Counts{1, 8, 17, 33, 130, 300}; }

Subject flagged(Subject subject, bool Weights::* flag) {
  subject.weights.*flag = true;
  return subject;
}

// The last row of the pool comes first in one call and last in the next; every other row is compared too.
Case first_and_last(const Subject& subject, const Counts& counts) {
  constexpr std::int64_t kLastRow = reference::kPoolRows - 1;
  Case test{.plans = {flagged(subject, &Weights::batch_invariant).weights}};
  for (const std::int64_t m : counts) {
    test.steps.push_back(subject.step(Op::kCall, m, {.first_x = kLastRow}));
    test.steps.push_back(subject.step(Op::kCall, m, {.first_x = (4 * reference::kPoolRows) + kLastRow - (m - 1)}));
  }
  return test;
}

}  // namespace

void bias(CheckRun& run) {
  const Counts counts = option_counts(run);
  for (const Subject& subject : run.layers({run.shape(72, 520), run.shape(37, 255), run.shape(72, 520, Dtype::kF32)})) {
    Case test = subject.calls(counts, {.bias = true, .full_bias = true});
    // Another bias, most often at the same address.
    test.steps.insert(test.steps.end(),
                      {{.op = Op::kSync}, subject.step(Op::kCall, counts.back(), {.bias = true, .scale = 1})});
    run.run(test);
    if (!subject.layer.name.empty()) continue;
    run.run(subject.calls(counts, {.bias = true, .masked_bias = true, .family = kDense}));
    run.run(subject.calls(counts, {.first_row = 9, .rows = 17, .bias = true, .y = {.offset = 1}}));
    // Exact sums above 256 show a bias that is added after the rounding.
    run.run(subject.with(WeightFamily::kIntegers).calls(counts, {.bias = true, .family = XFamily::kIntegers}));
  }
}

void y_f32(CheckRun& run) {
  const Counts counts = option_counts(run);
  for (const Subject& plain : run.layers({run.shape(72, 520), run.shape(37, 255)})) {
    const Subject subject = flagged(plain, &Weights::y_f32);
    run.run(subject.calls(counts));
    run.run(subject.calls(counts, {.bias = true, .full_bias = true, .y = {.pad = 3}}));
  }
}

void compact(CheckRun& run) {
  const Subject small = run.shape(72, 520);
  for (const Subject& plain :
       run.layers({small, small.with(WeightFamily::kWideRange), small.with(WeightFamily::kPruned), run.shape(37, 255),
                   run.shape(72, 520, Dtype::kF32)})) {
    const Subject subject = flagged(plain, &Weights::compact);
    Case test = subject.calls(run.reduced() ? Counts{1, 9, 33} : Counts{1, 8, 17, 32, 33, 128, 256, 257, 1000});
    test.steps.push_back(subject.step(Op::kCall, 9, {.bias = true, .x = {.pad = 1, .offset = 1}}));
    if (!run.reduced()) {
      test.steps.push_back(subject.step(Op::kCall, 4096));
      test.steps.push_back(subject.step(Op::kCall, 300, {.first_row = subject.weights.n / 3, .bias = true}));
      test.steps.push_back(subject.step(Op::kCapture, 512));
      test.steps.push_back({.op = Op::kReplay, .repeats = 3});
    }
    run.run(test);
  }
}

void batch_invariance(CheckRun& run) {
  const Counts some{1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257};
  Counts every;
  for (std::int64_t m = 1; m <= 257; ++m) every.push_back(m);
  // An FP32 output shows every change of order; a BF16 output hides most of them.
  const Subject bf16 = run.reduced() ? run.shape(16, 128) : run.shape(136, 2056);
  const Subject f32 = run.reduced() ? run.shape(8, 128, Dtype::kF32) : run.shape(40, 2056, Dtype::kF32);
  run.run(first_and_last(f32, run.options().small ? some : every));
  run.run(first_and_last(bf16, run.options().small ? some : every));
  if (run.traits().no_flags) {
    run.run(first_and_last(f32, {1, 33, 300, 1000}));
  } else {
    run.run(first_and_last(flagged(bf16, &Weights::y_f32), run.reduced() ? some : every));
    run.run(first_and_last(flagged(flagged(bf16, &Weights::y_f32), &Weights::compact), {1, 33, 300, 1000}));
  }
  for (const Subject& subject : run.layers()) run.run(first_and_last(subject, run.reduced() ? Counts{1, 9, 33} : some));
}

}  // namespace thinmm::conformance::checks
