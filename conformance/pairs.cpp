// Classes of sizes meet each other, each layout and each flag, in covering arrays.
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
std::int64_t& experts_of(Trial& trial) { return trial.weights.experts->count; }
std::int64_t& inner_of(Trial& trial) { return trial.weights.experts->inner; }
std::int64_t& top_k_of(Trial& trial) { return trial.weights.experts->top_k; }

Factor sizes(std::int64_t& (*size_in)(Trial&), const Counts& values) {
  Factor factor;
  for (const std::int64_t value : values) factor.emplace_back([=](Trial& trial) { size_in(trial) = value; });
  return factor;
}

// One M from each range between common tile edges; 255 and 257 end in every tile's two halves.
Factor token_classes() {
  return sizes(tokens_of, {2,   4,   8,   16,  17,  25,  33,   49,   65,   97,   129,  161,  193,  255,  257,
                           321, 385, 449, 513, 641, 769, 1025, 1537, 2049, 3073, 4097, 6145, 8193, 16385});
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

std::vector<Factor> experts_flags(const harness::Traits& traits) {
  std::vector<Factor> factors(1);
  for (const auto activation : {reference::Activation::kGelu, reference::Activation::kGeluTanh})
    factors[0].emplace_back([=](Trial& trial) { trial.weights.experts->activation = activation; });
  if (traits.no_flags) return factors;
  factors.push_back({[](Trial& trial) { trial.weights.compact = true; }});
  factors.push_back({[](Trial& trial) { trial.weights.batch_invariant = true; }});
  return factors;
}

// One factor, as experts.h leaves open whether a weight of zero hides a NaN.
Factor routings_and_values(const harness::Traits& traits) {
  using enum reference::Routing;
  using reference::XFamily;
  Factor factor;
  for (const reference::Routing routing : {kOneExpert, kRepeated, kZeroWeights, kEmptySlots, kStrayIds}) {
    if (traits.takes(routing)) factor.emplace_back([=](Trial& trial) { trial.call.routing = routing; });
  }
  for (const XFamily family : {XFamily::kPruned, XFamily::kActivations, XFamily::kSpecked, XFamily::kNonFinite})
    factor.emplace_back([=](Trial& trial) { trial.call.family = family; });
  return factor;
}

class Pairs {
 public:
  Pairs(CheckRun& run, const Subject& smallest, std::int64_t m, Routing routing = Routing::kUniform)
      : run_(&run), plain_{smallest.weights, {.m = m, .family = kDense, .first_x = 4, .routing = routing}} {}

  // Each setting is first run alone: one that the candidate declines would take the rest of its rows with it.
  std::vector<Factor> taken(std::vector<Factor> factors) {
    for (Factor& factor : factors) {
      std::erase_if(factor, [&](const Setting& setting) {
        Trial trial = plain_;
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
      Trial trial = plain_;
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (row[i] > 0) factors[i][row[i] - 1](trial);
      }
      return trial;
    };
    std::vector<Levels> rows = covering_array(counts, [&](const Levels& row) { return affords(trial_of(row)); });
    // Rows with the same weights then find them in the worker's cache, if the factors that set them come first.
    std::ranges::sort(rows);
    for (const Levels& row : rows) run_trial(trial_of(row));
  }

 private:
  [[nodiscard]] bool affords(const Trial& trial) const {
    return trial.weights.experts ? affords_experts(trial) : affords_projection(trial);
  }

  // Two sizes may differ from the plain call's up to this product, and more only in a cheap row.
  [[nodiscard]] bool affords_experts(Trial trial) const {
    Trial base = plain_;
    int changed = 0;
    std::int64_t product = 1;
    std::int64_t growth = 1;
    for (const auto size_in : {tokens_of, depth_of, inner_of, experts_of, top_k_of}) {
      if (size_in(trial) == size_in(base)) continue;
      ++changed;
      product *= size_in(trial);
      growth *= (size_in(trial) + size_in(base) - 1) / size_in(base);
    }
    return (changed <= 2 && product <= 50'000) || growth <= 100;
  }

  // About what the longest prefill costs on the smallest shape. A thinner side saves nothing on x or y.
  [[nodiscard]] bool affords_projection(const Trial& trial) const {
    const std::int64_t weights =
        std::max(trial.weights.n, plain_.weights.n) * std::max(trial.weights.k, plain_.weights.k);
    if (run_->reduced()) return weights <= 600'000 && weights * trial.call.m <= 9'000'000;
    return weights <= 9'000'000 && weights * trial.call.m <= 1'200'000'000;
  }

  harness::Verdict run_trial(Trial trial) {
    if (trial.weights.experts) trial.weights.n = trial.weights.k;
    Subject subject = run_->shape(trial.weights.n, trial.weights.k);
    subject.weights = trial.weights;
    if (trial.sliced) trial.call.first_row = trial.weights.n / 2;
    const reference::Case test = subject.calls({trial.call.m}, trial.call);
    return trial.weights.experts ? run_with_probes(*run_, test) : run_->run(test);
  }

  CheckRun* run_;
  Trial plain_;
};

}  // namespace

void pairs(CheckRun& run) {
  Pairs array(run, run.smallest_shape().value_or(run.shape(128, 512)), 1);
  // A power of two stands for the sizes down to the one before.
  const Counts extents{8, 64, 128, 255, 256, 257, 512, 1024, 2048, 4096, 8192, 16384};
  const std::vector<Factor> classes =
      run.options().small ? array.taken({sizes(tokens_of, {17}), sizes(rows_of, {255}), sizes(depth_of, {257})})
                          : array.taken({token_classes(), sizes(rows_of, extents), sizes(depth_of, extents)});

  array.cover(joined(classes, array.taken(layouts(8)), array.taken(flags(run.traits()))));

  // These tend to send a call down a slow path, where it would hide the fast path's faults.
  const std::vector<Factor> odd = array.taken(layouts(1));
  for (const Factor& size : classes) array.cover({size, odd[0], odd[1], odd[2]});
}

void experts_pairs(CheckRun& run) {
  Pairs array(run, small_experts(run), 9);
  const auto classes = [&](const Factor& all) {
    return array.taken({run.options().small ? Factor{all.front()} : all});
  };
  // The large ones lie just above a power of two, and stand for the sizes up to the next.
  const std::vector<Factor> shape = joined(classes(sizes(depth_of, {56, 72, 248, 264, 640, 1152, 2176, 4224})),
                                           classes(sizes(inner_of, {56, 72, 248, 264, 640, 1152, 2176, 4224, 8320})));
  const std::vector<Factor> options = array.taken(experts_flags(run.traits()));
  Factor counts = token_classes();
  counts.emplace_back([](Trial& trial) { trial.call.m = 1; });
  const std::vector<Factor> tokens = classes(counts);
  const std::vector<Factor> of_x_y_and_w = layouts(8);
  const std::vector<Factor> gaps = array.taken({of_x_y_and_w[0], of_x_y_and_w[1]});
  const std::vector<Factor> calls = joined(classes(sizes(top_k_of, {1, 3, 4, 6, 8, 9, 10, 16, 32})),
                                           classes(routings_and_values(run.traits())), gaps);
  array.cover(joined(shape, options, tokens, calls));
  // Here M is also the number of an expert's tokens.
  Pairs(run, small_experts(run), 9, Routing::kOneExpert).cover(joined(options, tokens, gaps));

  // Preparing takes its time for each expert, so their number meets the rest in arrays that need few plans.
  const std::vector<Factor> experts = classes(sizes(experts_of, {8, 16, 32, 64, 128, 256, 512}));
  for (const std::vector<Factor>& others : {tokens, calls, options}) array.cover(joined(experts, others));
  for (const Factor& size : shape) array.cover({experts.front(), size});
}

}  // namespace thinmm::conformance::checks
