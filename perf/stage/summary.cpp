#include "perf/stage/summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "reference/operation.hpp"

namespace thinmm::perf {
namespace {

using reference::Layer;
using reference::Workload;

// By layer and m.
using Comparisons = std::map<std::pair<std::size_t, std::int64_t>, Comparison>;

Figure figure_of(const std::string& layer, std::int64_t m, const Comparison& comparison) {
  return {.layer = layer,
          .m = m,
          .speedup = comparison.speedup.estimate(),
          .raw_speedup = comparison.raw_speedup,
          .baseline_us = comparison.baseline_us,
          .candidate_us = comparison.candidate_us()};
}

// The sum over the layers at m. A step, being one graph, is its own sum.
Comparison load_at(std::int64_t m, const Workload& workload, Mode mode, const Comparisons& shapes, double cost_us) {
  if (mode == Mode::kStep) return shapes.at({0, m});
  double baseline_us = 0;
  double raw_baseline_us = 0;
  double raw_candidate_us = 0;
  Resampled candidate_us;
  for (std::size_t layer = 0; layer < workload.layers.size(); ++layer) {
    const Comparison& shape = shapes.at({layer, m});
    const auto count = static_cast<double>(workload.layers[layer].count);
    baseline_us += count * shape.baseline_us;
    candidate_us = candidate_us + (Resampled(count * shape.baseline_us) / shape.speedup);
    raw_baseline_us += count * (shape.baseline_us + cost_us);
    raw_candidate_us += count * (shape.baseline_us + cost_us) / shape.raw_speedup;
  }
  return {baseline_us, Resampled(baseline_us) / candidate_us, raw_baseline_us / raw_candidate_us};
}

Comparison geometric_mean(const std::vector<Comparison>& terms) {
  const double share = 1.0 / static_cast<double>(terms.size());
  Comparison mean{1, Resampled(1), 1};
  for (const Comparison& term : terms) {
    mean.baseline_us *= std::pow(term.baseline_us, share);
    mean.speedup = mean.speedup * term.speedup.pow(share);
    mean.raw_speedup *= std::pow(term.raw_speedup, share);
  }
  return mean;
}

std::vector<Comparison> all_loads(const Workload& workload, Mode mode, const Comparisons& shapes, double cost_us) {
  std::vector<Comparison> loads;
  loads.reserve(workload.loads.size());
  for (const std::int64_t m : workload.loads) loads.push_back(load_at(m, workload, mode, shapes, cost_us));
  return loads;
}

Shape shape_of(const Layer& layer, const SampledPoint& point, const Comparison& comparison, const Result& result) {
  const PointSamples& samples = point.samples;
  const std::int64_t m = point.point.m;
  Shape shape{.figure = figure_of(layer.name, m, comparison),
              .n = layer.rows_at(m),
              .k = layer.k,
              .pairs = std::ssize(samples.pairs),
              .copies = result.host ? 1 : static_cast<std::int64_t>(count_groups(samples.pairs)),
              .read_bytes = samples.read_bytes,
              .route = samples.route};
  if (!samples.read_us.empty()) shape.read_us = std::max(0.0, median(samples.read_us) - result.replay_cost_us.value);
  if (!samples.host_call_us.empty()) shape.host_call_us = median(samples.host_call_us);
  if (result.environment.flops_per_us > 0) {
    const double products = layer.dtype == reference::Dtype::kF32 ? 2 : 1;  // hi and lo
    shape.arithmetic_us = 2 * products * work_of(layer, m).products / result.environment.flops_per_us;
  }
  return shape;
}

// The same layer with plain weights in a kernel as good as ours: slower by what the further bytes add to the limit.
Comparison against_plain_experts(const Comparison& measured, const Shape& shape, const Layer& layer, double cost_us) {
  const double plain_bytes = work_of(layer, shape.figure.m).weights * sizeof(std::uint16_t);
  const double plain_read_us = shape.read_us * plain_bytes / static_cast<double>(shape.read_bytes);
  const double ours_us = measured.candidate_us();
  const double plain_us = ours_us + std::max(0.0, plain_read_us - shape.limit_us());
  return {plain_us, measured.speedup * Resampled(plain_us / measured.baseline_us),
          (plain_us + cost_us) / (ours_us + cost_us)};
}

// A load gains if its whole interval lies beyond what the A/A control may be off.
std::optional<std::int64_t> first_load_past_the_gain(const std::vector<Figure>& loads) {
  constexpr double kLeastGain = 1.01;
  std::optional<std::int64_t> first;
  for (const Figure& load : loads) {
    if (load.speedup.low > kLeastGain) {
      first.reset();
    } else if (!first) {
      first = load.m;
    }
  }
  return first;
}

// A least share of the limit stands for the speedup that the candidate has when it reaches that share.
std::optional<double> floor_of(const Shape& shape, const Floors& floors) {
  const Figure& figure = shape.figure;
  const std::optional<double> speedup = floors.of_shape(figure.layer, figure.m);
  const std::optional<double> share = floors.of_share(figure.layer, figure.m);
  if (!share || shape.limit_us() <= 0) return speedup;
  return std::max(speedup.value_or(0), *share * figure.baseline_us / shape.limit_us());
}

std::vector<Figure> large_matrix_means(const Workload& workload, const Comparisons& shapes, const Floors& floors) {
  std::vector<Figure> figures;
  std::vector<Comparison> means;
  for (std::size_t layer = 0; layer < workload.layers.size(); ++layer) {
    if (!is_large(workload.layers[layer])) continue;
    std::vector<Comparison> terms;
    for (const std::int64_t m : kDecodeTokens) {
      if (!shapes.contains({layer, m})) return {};
      terms.push_back(shapes.at({layer, m}));
    }
    means.push_back(geometric_mean(terms));
    figures.push_back(figure_of(workload.layers[layer].name, 0, means.back()));
  }
  if (means.empty()) return {};
  figures.push_back(figure_of("", 0, geometric_mean(means)));
  figures.back().floor = floors.large_matrices;
  return figures;
}

}  // namespace

bool is_large(const Layer& layer) {
  constexpr std::int64_t kLargeBytes = std::int64_t{16} << 20U;
  return !layer.experts &&
         layer.rows_at(kDecodeTokens.front()) * layer.k * reference::size_of(layer.dtype) >= kLargeBytes;
}

std::vector<std::int64_t> scored_tokens(const Workload& workload, const Layer& layer, const Floors& floors) {
  std::set<std::int64_t> tokens(workload.loads.begin(), workload.loads.end());
  if (floors.large_matrices && is_large(layer)) tokens.insert(kDecodeTokens.begin(), kDecodeTokens.end());
  return {tokens.begin(), tokens.end()};
}

void summarise(const Workload& workload, const std::vector<SampledPoint>& points, const Resampled& replay_cost_us,
               const Floors& floors, Result& result) {
  result.replay_cost_us = replay_cost_us.estimate();
  result.shapes.clear();
  Comparisons shapes;
  Comparisons controls;
  for (const SampledPoint& point : points) {
    const auto [layer, m] = point.point;
    Comparison& comparison = shapes[{layer, m}] = compare_pairs(point.samples.pairs, replay_cost_us, layer);
    controls[{layer, m}] = compare_pairs(point.samples.control, replay_cost_us, layer);
    if (result.mode == Mode::kStep) continue;
    const Layer& timed = workload.layers[layer];
    Shape shape = shape_of(timed, point, comparison, result);
    if (result.model && result.model->experts_estimated && timed.experts) {
      comparison = against_plain_experts(comparison, shape, timed, replay_cost_us.value());
      shape.figure = figure_of(timed.name, m, comparison);
    }
    if (result.model && std::ranges::count(result.model->left, timed.name) > 0) {
      comparison = {comparison.baseline_us, Resampled(1), 1};
      continue;
    }
    shape.figure.floor = floor_of(shape, floors);
    result.shapes.push_back(std::move(shape));
  }

  const std::vector<Comparison> loads = all_loads(workload, result.mode, shapes, replay_cost_us.value());
  result.loads.clear();
  for (std::size_t i = 0; i < loads.size(); ++i) {
    result.loads.push_back(figure_of("", workload.loads[i], loads[i]));
    result.loads.back().floor = floors.of_load(workload.loads[i]);
  }
  result.score = figure_of("", 0, geometric_mean(loads));
  result.score->floor = floors.score;
  result.control =
      geometric_mean(all_loads(workload, result.mode, controls, replay_cost_us.value())).speedup.estimate();
  if (result.model) result.model->no_gain_from = first_load_past_the_gain(result.loads);
  if (result.mode != Mode::kStep && (!result.model || floors.large_matrices))
    result.large_matrices = large_matrix_means(workload, shapes, floors);
}

Figure summarise_point(const Workload& workload, const SampledPoint& point, const Resampled& replay_cost_us) {
  const auto [layer, m] = point.point;
  return figure_of(workload.layers[layer].name, m, compare_pairs(point.samples.pairs, replay_cost_us, layer));
}

}  // namespace thinmm::perf
