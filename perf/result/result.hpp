// All that a run of the perf stage found. Reports are made from this alone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perf/sampling/sampler.hpp"

namespace thinmm::perf {

// From best to worst.
enum class Verdict : std::uint8_t { kPassed, kInconclusive, kFailed };

std::string verdict_name(Verdict verdict);

// Both throw std::invalid_argument for any other word.
Verdict parse_verdict(const std::string& name);
Mode parse_mode(const std::string& name);

// "1.502 [1.497, 1.508]"
std::string interval_text(const Estimate& estimate);

// A speedup: of a shape (layer and m), a load (m alone), a layer over several m, or the whole workload (neither).
struct Figure {
  std::string layer;
  std::int64_t m = 0;
  Estimate speedup;
  double raw_speedup = 0;
  double baseline_us = 0;
  double candidate_us = 0;
  std::optional<double> floor;

  // Passed without a floor or with the whole interval at or above it, failed with the whole interval below.
  [[nodiscard]] Verdict verdict() const;
};

struct Shape {
  Figure figure;
  std::int64_t n = 0;  // the rows of W in use
  std::int64_t k = 0;
  std::int64_t pairs = 0;
  std::int64_t copies = 0;
  std::int64_t read_bytes = 0;
  double read_us = 0;
  double arithmetic_us = 0;
  double host_call_us = 0;
  std::string route;

  // 0 where it was not measured.
  [[nodiscard]] double limit_us() const { return read_us > arithmetic_us ? read_us : arithmetic_us; }
  [[nodiscard]] double share_of_limit() const { return limit_us() / figure.candidate_us; }
};

// Where the loads are the matrices of a model's decode step.
struct ModelStep {
  std::vector<std::string> left;  // layers that stay the engine's, and so take the baseline's time on both sides
  // Stock's experts are no engine's, so their time is taken to be ours plus the reading of the bytes that we save.
  bool experts_estimated = false;
  std::optional<std::int64_t> no_gain_from;  // the first load after the last one that gains; unset if the largest does
};

struct Result {
  Verdict verdict = Verdict::kInconclusive;
  std::vector<std::string> reasons;  // why it did not pass
  std::vector<std::string> warnings;
  std::vector<Rejection> rejections;

  bool host = false;
  Mode mode = Mode::kCold;
  std::string workload;
  std::string weights;  // their distribution, or the checkpoint
  std::string baseline;
  std::string floors;  // where they came from; empty if none applied
  Environment environment;
  CardActivity activity;

  Estimate replay_cost_us;
  bool replay_cost_given = false;
  std::optional<Estimate> control;
  std::int64_t throttled_pairs = 0;
  double seconds = 0;

  std::vector<Shape> shapes;  // none in step mode
  std::vector<Figure> loads;
  std::optional<Figure> score;
  std::optional<ModelStep> model;
  // Geometric means over M = 1, 4, 16, 32 of matrices of 16 MiB and more: each of them, then all together.
  std::vector<Figure> large_matrices;
  std::vector<Figure> sweep;
  std::vector<GraphProfile> profile;
};

struct NamedFigure {
  std::string name;  // "score", "load M=8", "pooler M=8", "sweep pooler M=8", ...
  Figure figure;
};

std::vector<NamedFigure> all_figures(const Result& result);

}  // namespace thinmm::perf
