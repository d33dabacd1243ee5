#include "perf/result/result.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "support/input_error.hpp"

namespace thinmm::perf {

std::string verdict_name(Verdict verdict) {
  if (verdict == Verdict::kPassed) return "passed";
  return verdict == Verdict::kFailed ? "failed" : "inconclusive";
}

Verdict parse_verdict(const std::string& name) {
  for (const Verdict verdict : {Verdict::kPassed, Verdict::kInconclusive, Verdict::kFailed}) {
    if (name == verdict_name(verdict)) return verdict;
  }
  throw std::invalid_argument("unknown verdict " + support::in_quotes(name));
}

Mode parse_mode(const std::string& name) {
  for (const Mode mode : {Mode::kCold, Mode::kWarm, Mode::kStep}) {
    if (name == mode_name(mode)) return mode;
  }
  throw std::invalid_argument("unknown mode " + support::in_quotes(name));
}

std::string interval_text(const Estimate& estimate) {
  const auto text = [](double value) {
    return value < 1e4 ? fmt::format("{:.3f}", value) : fmt::format("{:.1e}", value);
  };
  return fmt::format("{} [{}, {}]", text(estimate.value), text(estimate.low), text(estimate.high));
}

Verdict Figure::verdict() const {
  if (!floor || speedup.low >= *floor) return Verdict::kPassed;
  return speedup.high < *floor ? Verdict::kFailed : Verdict::kInconclusive;
}

std::vector<NamedFigure> all_figures(const Result& result) {
  std::vector<NamedFigure> figures;
  if (result.score) figures.push_back({"score", *result.score});
  for (const Figure& load : result.loads) figures.push_back({fmt::format("load M={}", load.m), load});
  for (const Shape& shape : result.shapes) {
    figures.push_back({fmt::format("{} M={}", shape.figure.layer, shape.figure.m), shape.figure});
  }
  for (const Figure& mean : result.large_matrices) {
    figures.push_back({mean.layer.empty() ? "large matrices" : "large matrix " + mean.layer, mean});
  }
  for (const Figure& point : result.sweep)
    figures.push_back({fmt::format("sweep {} M={}", point.layer, point.m), point});
  return figures;
}

}  // namespace thinmm::perf
