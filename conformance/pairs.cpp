// Classes of M, N and K meet each other, each layout and each flag, in covering arrays.
#include <algorithm>
#include <functional>

#include "conformance/checks.hpp"
#include "conformance/covering_array.hpp"

namespace thinmm::conformance::checks {
namespace {

struct Trial {
  reference::Weights weights;
  reference::Call call;
  bool sliced = false;
};

using Setting = std::function<void(Trial&)>;
using Factor = std::vector<Setting>;

std::int64_t& tokens_of(Trial& trial) { return trial.call.m; }
std::int64_t& rows_of(Trial& trial) { return trial.weights.n; }
std::int64_t& depth_of(Trial& trial) { return trial.weights.k; }

Factor sizes(std::int64_t& (*size_in)(Trial&), const Counts& values) {
  Factor factor;
  for (const std::int64_t value : values) factor.emplace_back([=](Trial& trial) { size_in(trial) = value; });
  return factor;
}

// One factor each for x, y and W.
std::vector<Factor> layouts(std::int64_t elements) {
  std::vector<Factor> factors(3);
  for (const reference::Layout layout : {reference::Layout{.pad = elements}, reference::Layout{.offset = elements}}) {
    factors[0].emplace_back([=](Trial& trial) { trial.call.x = layout; });
    factors[1].emplace_back([=](Trial& trial) { trial.call.y = layout; });
    factors[2].emplace_back([=](Trial& trial) { trial.weights.layout = layout; });
  }
  return factors;
}

std::vector<Factor> flags(const harness::Traits& traits) {
  std::vector<Factor> factors{{[](Trial& trial) { trial.weights.dtype = reference::Dtype::kF32; }},
                              {[](Trial& trial) { trial.sliced = true; }}};
  if (!traits.no_bias) factors.push_back({[](Trial& trial) { trial.call.bias = trial.call.full_bias = true; }});
  if (traits.no_flags) return factors;
  factors.front().emplace_back([](Trial& trial) { trial.weights.y_f32 = true; });
  factors.push_back({[](Trial& trial) { trial.weights.compact = true; }});
  factors.push_back({[](Trial& trial) { trial.weights.batch_invariant = true; }});
  return factors;
}

class Pairs {
 public:
  Pairs(CheckRun& run, Subject smallest) : run_(&run), smallest_(std::move(smallest)) {}

  // Each setting is first run alone: one that the candidate declines would take the rest of its rows with it.
  std::vector<Factor> taken(std::vector<Factor> factors) {
    for (Factor& factor : factors) {
      std::erase_if(factor, [&](const Setting& setting) {
        Trial trial = plain();
        setting(trial);
        return run_trial(trial).outcome == harness::Outcome::kSkipped;
      });
    }
    return factors;
  }

  // Level 0 of a factor leaves the plain call as it is.
  void cover(const std::vector<Factor>& factors) {
    Levels counts;
    for (const Factor& factor : factors) counts.push_back(factor.size() + 1);
    const auto trial_of = [&](const Levels& row) {
      Trial trial = plain();
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (row[i] > 0) factors[i][row[i] - 1](trial);
      }
      return trial;
    };
    for (const Levels& row : covering_array(counts, [&](const Levels& other) { return affords(trial_of(other)); }))
      run_trial(trial_of(row));
  }

 private:
  [[nodiscard]] Trial plain() const { return {smallest_.weights, {.family = kDense, .first_x = 4}}; }

  // About what the longest prefill costs on the smallest shape. A thinner side saves nothing on x or y.
  [[nodiscard]] bool affords(const Trial& trial) const {
    const std::int64_t weights =
        std::max(trial.weights.n, smallest_.weights.n) * std::max(trial.weights.k, smallest_.weights.k);
    if (run_->reduced()) return weights <= 600'000 && weights * trial.call.m <= 9'000'000;
    return weights <= 9'000'000 && weights * trial.call.m <= 1'200'000'000;
  }

  harness::Verdict run_trial(Trial trial) {
    Subject subject = run_->shape(trial.weights.n, trial.weights.k);
    subject.weights = trial.weights;
    if (trial.sliced) trial.call.first_row = trial.weights.n / 2;
    return run_->run(subject.calls({trial.call.m}, trial.call));
  }

  CheckRun* run_;
  Subject smallest_;
};

}  // namespace

void pairs(CheckRun& run) {
  Pairs array(run, run.smallest_shape().value_or(run.shape(128, 512)));
  // A power of two stands for the sizes down to the one before; 255 and 257 end in every tile's two halves.
  const Counts extents{8, 64, 128, 255, 256, 257, 512, 1024, 2048, 4096, 8192, 16384};
  const Counts tokens{2,   4,   8,   16,  17,  25,  33,   49,   65,   97,   129,  161,  193,  255,  257,
                      321, 385, 449, 513, 641, 769, 1025, 1537, 2049, 3073, 4097, 6145, 8193, 16385};
  const std::vector<Factor> classes =
      run.options().small ? array.taken({sizes(tokens_of, {17}), sizes(rows_of, {255}), sizes(depth_of, {257})})
                          : array.taken({sizes(tokens_of, tokens), sizes(rows_of, extents), sizes(depth_of, extents)});

  std::vector<Factor> fast = classes;
  for (const std::vector<Factor>& more : {array.taken(layouts(8)), array.taken(flags(run.traits()))})
    fast.insert(fast.end(), more.begin(), more.end());
  array.cover(fast);

  // These tend to send a call down a slow path, where it would hide the fast path's faults.
  const std::vector<Factor> odd = array.taken(layouts(1));
  for (const Factor& size : classes) array.cover({size, odd[0], odd[1], odd[2]});
}

}  // namespace thinmm::conformance::checks
