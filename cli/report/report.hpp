// A run's results, read back from their JSON, and the forms in which they are shown.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "perf/result/result.hpp"

namespace thinmm::report {

using perf::Estimate;
using perf::Figure;
using perf::Result;
using perf::Shape;
using perf::Verdict;

// y[m, n] as a grid of rows by cols cells, each with its worst error over its bound.
struct ErrorMap {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<double> cells;
};

struct Failure {
  std::string test_case;
  std::string message;
  std::string rerun;
  std::optional<ErrorMap> error_map;
};

// One check of the check stage, or the whole fuzz stage.
struct Check {
  std::string stage;
  std::string name;
  std::string verdict;  // "passed", "failed" or "skipped"
  std::string note;
  std::int64_t cases = 0;
  std::int64_t skipped = 0;
  double seconds = 0;
  std::vector<Failure> failures;
};

struct ErrorPoint {
  std::string layer;
  std::int64_t m = 0;
  double ratio = 0;  // the worst error over its bound
};

struct Report {
  Verdict verdict = Verdict::kInconclusive;
  std::string command;
  std::string candidate;
  std::string workload;
  std::string device;
  std::string device_name;
  std::uint64_t seed = 0;
  double seconds = 0;
  std::vector<Check> checks;
  std::vector<ErrorPoint> errors;
  std::optional<Result> perf;
};

// Both throw support::InputError, which names the file, for what is no result or is a later version's.
Report parse_report(const nlohmann::json& results, const std::string& file = "results");
Report read_report(const std::string& path);

// The perf stage alone: the other stages print their own findings.
std::string render_terminal(const Result& result, bool colour);
std::string render_markdown(const Report& report);
std::string render_junit(const Report& report);
std::string render_html(const Report& report);

// What changed beyond noise.
std::string render_comparison(const Report& before, const Report& after, bool colour);

}  // namespace thinmm::report
