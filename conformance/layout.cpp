// Shapes, and where the matrices lie in memory.
#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

// One from each range that tends to have a kernel of its own.
Counts layout_counts(const CheckRun& run) { return run.reduced() ? Counts{1, 9} : Counts{1, 7, 17, 33, 130}; }

std::vector<Subject> both_types(const CheckRun& run, std::int64_t n, std::int64_t k) {
  return {run.shape(n, k), run.shape(n, k, Dtype::kF32)};
}

Subject placed(Subject subject, const Layout& layout) {
  subject.weights.layout = layout;
  return subject;
}

}  // namespace

void edges(CheckRun& run) {
  const Counts counts = layout_counts(run);
  for (const std::int64_t n : {1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257}) {
    run.run(run.shape(n, 256).calls(counts));
    run.run(run.shape(n, 520, n % 4 == 3 ? Dtype::kBf16 : Dtype::kF32).calls(counts));
  }
  for (const std::int64_t k : {1,   2,   7,   8,   9,   15,  16,  17,  31,  32,  33,  63,   64,   65,   120,  127,
                               128, 129, 136, 255, 257, 383, 385, 504, 511, 512, 513, 1016, 1023, 1024, 1025, 1032}) {
    run.run(run.shape(64, k).calls(counts));
    run.run(run.shape(39, k, k % 4 == 3 ? Dtype::kBf16 : Dtype::kF32).calls(counts));
  }
}

void k_tail(CheckRun& run) {
  // A multiple of 8, which fast kernels take, and an odd one.
  for (const std::int64_t k : run.reduced() ? Counts{264, 259} : Counts{1096, 4232, 1031}) {
    const Subject subject = run.shape(40, k);
    for (const std::int64_t m : run.reduced() ? Counts{8} : Counts{8, 32, 128}) {
      Case test{.plans = {subject.weights}};
      for (std::int64_t column = 0; column < k; column += m) {
        const Call single_ones{.family = XFamily::kIdentity,
                               .seed = static_cast<std::uint64_t>(column / reference::kPoolRows),
                               .first_x = column % reference::kPoolRows};
        test.steps.push_back(subject.step(Op::kCall, m, single_ones));
      }
      run.run(test);
    }
  }
}

void strides(CheckRun& run) {
  run.run(run.shape(64, 256).calls({3}, {.y = {.pad = 64}}));
  const Counts counts = layout_counts(run);
  for (const Subject& subject : both_types(run, 72, 520)) {
    for (const std::int64_t pad : {1, 4, 8, 1000}) {
      run.run(subject.calls(counts, {.x = {.pad = pad}}));
      run.run(subject.calls(counts, {.y = {.pad = pad}}));
      run.run(placed(subject, {.pad = pad}).calls(counts));
    }
  }
  for (const Subject& subject : run.layers()) run.run(subject.calls(counts, {.x = {.pad = 64}, .y = {.pad = 8}}));
}

void alignment(CheckRun& run) {
  const Counts offsets{1, 2, 4, 8, 16, 32, 64};
  for (const Subject& subject : run.layers({run.shape(64, 512), run.shape(64, 512, Dtype::kF32)})) {
    for (const std::int64_t m : run.reduced() ? Counts{9} : Counts{1, 16, 64}) {
      Case test = subject.calls({m});
      for (const std::int64_t offset : subject.layer.name.empty() ? offsets : Counts{1, 2, 4, 8}) {
        const Layout moved{.offset = offset};
        for (const Call& how : {Call{.x = moved, .y = moved}, Call{.x = moved}, Call{.y = moved}}) {
          test.steps.push_back(subject.step(Op::kCall, m, how));
        }
      }
      // A new plan, whose first call is the aligned one.
      if (subject.layer.name.empty()) test.steps.insert(test.steps.begin(), {.op = Op::kPrepare});
      run.run(test);
    }
  }
  for (const Subject& subject : both_types(run, 64, 512)) {
    for (const std::int64_t offset : offsets) run.run(placed(subject, {.offset = offset}).calls(layout_counts(run)));
  }
}

void page_end(CheckRun& run) {
  constexpr Layout kAtEnd{.at_page_end = true};
  run.run(run.shape(256, 128).calls({4}, {.x = {.pad = 6288 - 128, .at_page_end = true}}));
  const Counts counts = layout_counts(run);
  for (const Subject& subject :
       {run.shape(64, 256), run.shape(72, 520), run.shape(37, 255), run.shape(72, 520, Dtype::kF32)}) {
    run.run(subject.calls(counts, {.x = kAtEnd, .y = kAtEnd}));
    run.run(subject.calls(counts,
                          {.bias = true, .x = {.pad = 8, .at_page_end = true}, .y = {.pad = 8, .at_page_end = true}}));
    run.run(placed(subject, kAtEnd).calls(counts));
  }
  for (const Subject& subject : run.layers()) run.run(subject.calls(run.counts(counts), {.x = kAtEnd, .y = kAtEnd}));
}

// Each matrix in turn spans more than 2^31 elements, and so more than 2^32 bytes.
void large_offsets(CheckRun& run) {
  const Subject subject = run.shape(40, 512);
  for (const std::int64_t m : {3, 40}) {
    const Layout wide{.pad = ((std::int64_t{1} << 31U) / (m - 1) / 64 * 64) + 64};
    run.run(subject.calls({m}, {.x = wide}));
    run.run(subject.calls({m}, {.y = wide}));
    if (m == subject.weights.n) run.run(placed(subject, wide).calls({3, 40, 300}));
  }
}

void slices(CheckRun& run) {
  const Counts counts = layout_counts(run);
  for (const Subject& subject : both_types(run, 200, 256)) {
    for (const std::int64_t first : {0, 1, 8, 63, 64, 199}) {
      for (const std::int64_t rows : {1, 8, 65, 128, 200}) {
        if (first + rows <= 200 || rows == 200) {
          run.run(subject.calls(counts, {.first_row = first, .rows = std::min(rows, 200 - first)}));
        }
      }
    }
  }
  for (const Subject& subject : run.layers()) {
    const std::int64_t n = subject.weights.n;
    run.run(subject.calls(counts, {.first_row = n / 2, .rows = (n + 3) / 4}));
  }
}

}  // namespace thinmm::conformance::checks
