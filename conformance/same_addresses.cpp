// Successive calls that differ in one argument, for a kernel that remembers something under a key without it.
#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

constexpr std::int64_t kAsAligned = 128;

// Each differs from `base` in one argument.
std::vector<Step> neighbours_of(const Step& base, bool takes_bias) {
  std::vector<Step> steps;
  const auto another = [&]() -> Call& { return steps.emplace_back(base).call; };
  another().m += 1;
  another().x.pad = 8;
  another().x.offset = kAsAligned;
  another().y.pad = 8;
  Call& moved_y = another();
  moved_y.y.offset = kAsAligned;
  moved_y.side_offset = 0;
  if (base.call.side_offset != 0) another().side_offset = 0;
  steps.emplace_back(base).stream = 1;
  if (base.call.rows == 0) return steps;
  another().first_row = base.call.rows;
  Call& fewer_rows = another();
  fewer_rows.rows /= 2;
  fewer_rows.y.pad = base.call.rows - fewer_rows.rows;
  if (takes_bias) another().bias = !base.call.bias;
  if (base.call.bias) another().scale = 1;
  return steps;
}

// Likewise. The first has other values, as after an update in place or in memory that another layer has freed.
std::vector<Weights> neighbours_of(const Weights& base) {
  std::vector<Weights> plans(5, base);
  plans[0].seed += 1;
  if (base.experts) {
    plans[1].experts->count *= 2;
    plans[2].experts->inner *= 2;
    plans[3].experts->top_k += 1;
    plans[4].experts->activation = reference::Activation::kGelu;
  } else {
    plans[1].layout.pad = 8;
    plans[2].n *= 2;
    plans[3].k *= 2;
    plans[4].dtype = reference::Dtype::kF32;
  }
  return plans;
}

// There and back, each time with other values in x.
void run_there_and_back(CheckRun& run, std::vector<Weights> plans, const Step& base, const Step& other) {
  Case test{.plans = std::move(plans), .steps = {base, other, base}, .same_addresses = true};
  for (std::size_t i = 0; i < test.steps.size(); ++i) test.steps[i].call.first_x = static_cast<std::int64_t>(i);
  run.run(test);
}

Counts neighboured_counts(const CheckRun& run) { return run.options().small ? Counts{7} : Counts{1, 7, 33, 130, 300}; }

}  // namespace

void same_addresses(CheckRun& run) {
  const Subject subject = run.smallest_shape().value_or(run.shape(128, 512));
  const bool takes_bias = !run.traits().no_bias;
  for (const std::int64_t m : neighboured_counts(run)) {
    const Step whole{.call = subject.call(m, {.family = kDense})};
    for (const Weights& other : neighbours_of(subject.weights))
      run_there_and_back(run, {subject.weights, other}, whole, {.plan = 1, .call = whole.call});

    // Half the rows, so that the other half is a slice of the same size.
    for (const bool bias : {false, true}) {
      if (bias && !takes_bias) continue;
      const Step half{
          .call = subject.call(
              m,
              {.rows = subject.weights.n / 2, .bias = bias, .family = kDense, .side_offset = bias ? kAsAligned : 0})};
      for (const Step& other : neighbours_of(half, takes_bias)) run_there_and_back(run, {subject.weights}, half, other);
    }
  }
}

void experts_addresses(CheckRun& run) {
  const Subject subject = small_experts(run);
  for (const std::int64_t m : neighboured_counts(run)) {
    const Step base{.call = subject.call(m, {.family = kDense, .side_offset = kAsAligned})};
    for (const Weights& other : neighbours_of(subject.weights))
      run_there_and_back(run, {subject.weights, other}, base, {.plan = 1, .call = base.call});
    for (const Step& other : neighbours_of(base, false)) run_there_and_back(run, {subject.weights}, base, other);
  }
}

}  // namespace thinmm::conformance::checks
