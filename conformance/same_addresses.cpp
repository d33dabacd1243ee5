// Successive calls that differ in one argument, for a kernel that remembers something under a key without it.
#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Call;
using reference::Case;
using reference::Step;
using reference::Weights;

// Each differs from `base` in one argument.
std::vector<Step> neighbours_of(const Step& base, bool takes_bias) {
  constexpr std::int64_t kAsAligned = 128;
  std::vector<Step> steps;
  const auto another = [&]() -> Call& { return steps.emplace_back(base).call; };
  another().m += 1;
  another().x.pad = 8;
  another().x.offset = kAsAligned;
  another().y.pad = 8;
  another().y.offset = kAsAligned;
  another().first_row = base.call.rows;
  Call& fewer_rows = another();
  fewer_rows.rows /= 2;
  fewer_rows.y.pad = base.call.rows - fewer_rows.rows;
  if (takes_bias) another().bias = !base.call.bias;
  if (base.call.bias) another().scale = 1;
  steps.emplace_back(base).stream = 1;
  return steps;
}

// Likewise. The first has other values, as after an update in place or in memory that another layer has freed.
std::vector<Weights> neighbours_of(const Weights& base) {
  std::vector<Weights> plans(5, base);
  plans[0].seed += 1;
  plans[1].layout.pad = 8;
  plans[2].n *= 2;
  plans[3].k *= 2;
  plans[4].dtype = reference::Dtype::kF32;
  return plans;
}

// There and back, each time with other values in x.
void run_there_and_back(CheckRun& run, std::vector<Weights> plans, const Step& base, const Step& other) {
  Case test{.plans = std::move(plans), .steps = {base, other, base}, .same_addresses = true};
  for (std::size_t i = 0; i < test.steps.size(); ++i) test.steps[i].call.first_x = static_cast<std::int64_t>(i);
  run.run(test);
}

}  // namespace

void same_addresses(CheckRun& run) {
  const Subject subject = run.smallest_shape().value_or(run.shape(128, 512));
  const bool takes_bias = !run.traits().no_bias;
  for (const std::int64_t m : run.options().small ? Counts{7} : Counts{1, 7, 33, 130, 300}) {
    const Step whole{.call = subject.call(m, {.family = kDense})};
    for (const Weights& other : neighbours_of(subject.weights))
      run_there_and_back(run, {subject.weights, other}, whole, {.plan = 1, .call = whole.call});

    // Half the rows, so that the other half is a slice of the same size.
    for (const bool bias : {false, true}) {
      if (bias && !takes_bias) continue;
      const Step half{.call = subject.call(m, {.rows = subject.weights.n / 2, .bias = bias, .family = kDense})};
      for (const Step& other : neighbours_of(half, takes_bias)) run_there_and_back(run, {subject.weights}, half, other);
    }
  }
}

}  // namespace thinmm::conformance::checks
