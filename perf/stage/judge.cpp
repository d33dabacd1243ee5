#include "perf/stage/judge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reference/operation.hpp"

namespace thinmm::perf {
namespace {

// Of one graph at m: the layer of that name, or for no name a whole step.
double weights_read(const reference::Workload& workload, const std::string& name, std::int64_t m) {
  double weights = 0;
  for (const reference::Layer& layer : workload.layers) {
    const double of_layer = work_of(layer, m).weights;
    if (layer.name == name) return of_layer;
    weights += of_layer * static_cast<double>(layer.count * workload.depth);
  }
  return weights;
}

void add_floor_reasons(Result& result, Verdict verdict) {
  constexpr int kListed = 10;
  int count = 0;
  for (const auto& [name, figure] : all_figures(result)) {
    if (figure.verdict() != verdict || ++count > kListed) continue;
    result.reasons.push_back(fmt::format("{}: {} {} its floor of {:.3f}", name, interval_text(figure.speedup),
                                         verdict == Verdict::kFailed ? "is below" : "cannot be told from",
                                         *figure.floor));
  }
  if (count > kListed) result.reasons.push_back(fmt::format("and {} more like these", count - kListed));
}

// What makes every figure of the run doubtful, whichever side of its floor it lies.
std::vector<std::string> find_doubts(const Result& result) {
  std::vector<std::string> doubts;
  if (control_is_off(result)) {
    doubts.push_back(fmt::format("the A/A control is {}, more than 1% from 1", interval_text(*result.control)));
  }
  for (const auto& [name, figure] : all_figures(result)) {
    if (figure.m == 0 || std::min(figure.baseline_us, figure.candidate_us) > 2 * kLeastTimeUs) continue;
    doubts.push_back(
        fmt::format("a replay cost of {:.2f} us leaves no time for {}", result.replay_cost_us.value, name));
    break;
  }
  const FlushProbe& probe = result.environment.flush_probe;
  if (!result.host && result.mode != Mode::kWarm && !probe.proves_flush()) {
    doubts.push_back(fmt::format(
        "the flush of {} MiB did not empty L2: a read took {:.0f} cycles after it, against {:.0f} warm and {:.0f} cold",
        result.environment.flush_bytes >> 20U, probe.flushed_cycles, probe.warm_cycles, probe.cold_cycles));
  }
  return doubts;
}

// By more than the control's error, were it to fall on both sides, and a quarter besides.
bool misses_a_floor_by_far(const Result& result, const Estimate& control) {
  const double error = std::max(control.high, 1 / control.low);
  return std::ranges::any_of(all_figures(result), [&](const NamedFigure& named) {
    return named.figure.floor && named.figure.speedup.high * error * error * 1.25 < *named.figure.floor;
  });
}

void add_card_warnings(Result& result) {
  const CardActivity& activity = result.activity;
  if (!activity.watched) result.warnings.emplace_back("NVML did not answer, so throttling would have gone unseen");
  if (activity.other_processes > 0) {
    result.warnings.push_back(
        fmt::format("{} other process(es) held the card during the run", activity.other_processes));
  }
  if (result.throttled_pairs > 0) {
    result.warnings.push_back(
        fmt::format("{} pairs were discarded because the card throttled", result.throttled_pairs));
  }
}

}  // namespace

bool control_is_off(const Result& result) {
  return result.control && (result.control->low > 1.01 || result.control->high < 0.99);
}

Verdict verdict_of_floors(const Result& result) {
  Verdict worst = Verdict::kPassed;
  for (const NamedFigure& named : all_figures(result)) worst = std::max(worst, named.figure.verdict());
  return worst;
}

std::vector<Rejection> find_impossible_times(const reference::Workload& workload, const Result& result) {
  if (result.mode == Mode::kWarm || result.environment.peak_bytes_per_us <= 0) return {};
  std::vector<Figure> graphs = result.mode == Mode::kStep ? result.loads : result.sweep;
  for (const Shape& shape : result.shapes) graphs.push_back(shape.figure);
  const bool quantised = result.environment.weight_error.has_value();
  const double weights_per_us = result.environment.peak_bytes_per_us * (quantised ? 8 : 1);
  for (const Figure& figure : graphs) {
    const double least_us = weights_read(workload, figure.layer, figure.m) / weights_per_us;
    // The longest time that the samples allow, since a tiny kernel's is lost in the replay's cost.
    const double time_us = (figure.baseline_us / figure.speedup.low) + result.replay_cost_us.value;
    if (time_us >= least_us) continue;
    return {{"physical floor",
             fmt::format("the candidate at {} M={}: {:.2f} us, but reading one {} for each weight takes {:.2f} us",
                         figure.layer.empty() ? "step" : figure.layer, figure.m, time_us, quantised ? "bit" : "byte",
                         least_us)}};
  }
  return {};
}

void judge(Result& result) {
  if (!result.rejections.empty()) {
    result.verdict = Verdict::kFailed;
    for (const Rejection& rejection : result.rejections) {
      result.reasons.push_back(fmt::format("rejected ({}): {}", rejection.defence, rejection.message));
    }
    return;
  }
  if (!result.host) add_card_warnings(result);

  // A host shares its cores, and without floors nothing rests on its figures.
  const bool only_warn = result.host && result.floors.empty();
  for (const std::string& doubt : find_doubts(result)) (only_warn ? result.warnings : result.reasons).push_back(doubt);
  result.verdict = result.reasons.empty() ? verdict_of_floors(result) : Verdict::kInconclusive;
  const bool only_the_control = result.reasons.size() == 1 && control_is_off(result);
  if (only_the_control && misses_a_floor_by_far(result, *result.control)) result.verdict = Verdict::kFailed;
  add_floor_reasons(result, Verdict::kFailed);
  add_floor_reasons(result, Verdict::kInconclusive);
}

}  // namespace thinmm::perf
