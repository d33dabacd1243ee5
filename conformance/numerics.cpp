// Data that shows what ordinary data hides.
#include <array>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

struct Family {
  WeightFamily weights;
  XFamily x;
  int scale = 0;
};

constexpr auto kFamilies = std::to_array<Family>({{WeightFamily::kNormal, XFamily::kNormal, 60},
                                                  {WeightFamily::kNormal, XFamily::kNormal, -60},
                                                  {WeightFamily::kNormal, XFamily::kOutliers},
                                                  {WeightFamily::kHeavyTails, XFamily::kHeavyTails},
                                                  {WeightFamily::kPruned, XFamily::kNormal},
                                                  {WeightFamily::kZeros, XFamily::kNormal},
                                                  {WeightFamily::kBlockSparse, XFamily::kNormal},
                                                  {WeightFamily::kWideRange, XFamily::kWideRange},
                                                  {WeightFamily::kTiny, XFamily::kNormal, 60}});

Counts numerics_counts(const CheckRun& run) {
  return run.counts(run.reduced() ? Counts{1, 16} : Counts{1, 8, 16, 32, 64, 130});
}

// Columns of the identity from `block * kPoolRows` on, m at a time.
Case identity_block(const Subject& subject, std::int64_t block, std::int64_t m) {
  Case test{.plans = {subject.weights}};
  const std::int64_t columns = std::min(reference::kPoolRows, subject.weights.k - (block * reference::kPoolRows));
  for (std::int64_t first = 0; first < columns; first += m) {
    const Call how{.family = XFamily::kIdentity, .seed = static_cast<std::uint64_t>(block), .first_x = first};
    test.steps.push_back(subject.step(Op::kCall, m, how));
  }
  return test;
}

}  // namespace

void overwrite(CheckRun& run) {
  for (const Subject& subject : run.layers()) {
    for (const Call& how : {Call{}, Call{.y_before = 7}}) {
      Case test = subject.calls(numerics_counts(run), how);
      test.steps.insert(test.steps.begin(), {.op = Op::kPrepare});
      run.run(test);
      if (run.traits().owns_output) break;
    }
  }
}

void reduction(CheckRun& run) {
  for (const Subject& subject :
       run.layers({run.shape(32, 4096), run.shape(32, 5120), run.shape(8, 5120, Dtype::kF32)})) {
    run.run(subject.with(WeightFamily::kOnes).calls(numerics_counts(run), {.family = XFamily::kOnes}));
  }
}

void exact(CheckRun& run) {
  for (const Subject& subject : run.layers({run.shape(32, 4096)})) {
    run.run(subject.with(WeightFamily::kIntegers).calls(numerics_counts(run), {.family = XFamily::kIntegers}));
  }
}

void cancellation(CheckRun& run) {
  for (const Subject& subject : run.layers({run.shape(32, 8192)})) {
    Case test = subject.with(WeightFamily::kOnes).calls(numerics_counts(run), {.family = XFamily::kCancellation});
    // A candidate may split K only for some M.
    if (!run.reduced()) test.steps.push_back(subject.step(Op::kCall, 300, {.family = XFamily::kCancellation}));
    run.run(test);
  }
}

// Small and large M may read different copies of W, so each must return all of it.
void identity(CheckRun& run) {
  for (const Subject& subject : run.layers()) {
    for (std::int64_t block = 0; block * reference::kPoolRows < subject.weights.k; ++block) {
      for (const std::int64_t m : {32, 256}) run.run(identity_block(subject, block, m));
      if (block == 0) run.run(identity_block(subject, block, 8));
    }
  }
}

void families(CheckRun& run) {
  const std::vector<Subject> subjects = run.layers();
  for (const Family& family : kFamilies) {
    for (const Subject& layer : subjects) {
      const Subject subject = layer.with(family.weights);
      Case test = subject.calls(numerics_counts(run), {.family = family.x, .scale = family.scale});
      // Beside larger terms a lost weight would go unnoticed.
      test.steps.push_back(subject.step(Op::kCall, 16, {.family = XFamily::kIdentity, .scale = family.scale}));
      run.run(test);
    }
  }
}

void activations(CheckRun& run) {
  const Counts counts = run.counts(run.reduced() ? Counts{1, 16} : Counts{1, 8, 16, 32, 128});
  for (const Subject& subject : run.layers({run.shape(64, 512), run.shape(64, 512, Dtype::kF32)})) {
    for (const XFamily family : {XFamily::kActivations, XFamily::kPruned, XFamily::kZeros}) {
      Case test = subject.calls(counts, {.family = family});
      // A kernel for one token never meets the others' values otherwise.
      for (std::int64_t row = 1; row < 8; ++row) {
        test.steps.push_back(subject.step(Op::kCall, counts.front(), {.family = family, .first_x = row}));
      }
      run.run(test);
    }
    // Only a large weight makes more of a subnormal than may be flushed.
    run.run(subject.with(WeightFamily::kWideRange).calls(counts, {.family = XFamily::kTiny, .first_x = 3}));
  }
}

void non_finite(CheckRun& run) {
  const Counts counts = run.reduced() ? Counts{5, 8} : Counts{5, 8, 13, 32, 61};
  for (const Subject& subject : run.layers({run.shape(72, 520), run.shape(37, 255, Dtype::kF32)})) {
    run.run(subject.calls(counts, {.family = XFamily::kNonFinite}));
    if (!subject.layer.name.empty()) continue;
    // The gaps always hold NaN.
    run.run(subject.calls(counts, {.family = XFamily::kNonFinite, .x = {.pad = 8}}));
    run.run(subject.with(WeightFamily::kNonFinite).calls(counts));
  }
}

}  // namespace thinmm::conformance::checks
