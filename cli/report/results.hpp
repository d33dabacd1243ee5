// The one schema of a run's results. The stages fill it in, the JSON has a key for each member, and every report is
// rendered from it. docs/reports.md describes the keys, which later releases must go on reading.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "perf/result/result.hpp"
#include "reference/error_map.hpp"

namespace thinmm::report {

using perf::Estimate;
using perf::Figure;
using perf::Result;
using perf::Shape;
using perf::Verdict;
using reference::ErrorMap;

// JSON has no infinity. It writes null, which leaves a member at its default when it is read.
inline constexpr double kInfinite = std::numeric_limits<double>::infinity();

struct Failure {
  std::string test_case;  // "case" in the JSON
  std::string message;
  std::string rerun;
  std::string kind;
  std::optional<ErrorMap> error_map;
  std::optional<std::string> property;  // the fuzzer's
  std::optional<std::string> note;      // the fuzzer's, on how the shrinking went
};

struct Check {
  std::string name;
  std::string verdict;  // "passed", "failed" or "skipped"
  std::string note;
  std::int64_t cases = 0;
  std::int64_t skipped = 0;
  std::int64_t calls = 0;
  double seconds = 0;
  std::vector<Failure> failures;

  // It was left out whole, for the reason in its note.
  [[nodiscard]] bool left_out() const { return verdict == "skipped" && skipped == 0; }
};

// Each error over its bound.
struct ErrorPoint {
  std::string layer;
  std::int64_t m = 0;
  double ratio = kInfinite;  // the worst of the four
  double whole = kInfinite;
  double row = kInfinite;
  double probe = kInfinite;
  double element = kInfinite;
};

struct CheckSection {
  Verdict verdict = Verdict::kFailed;
  double seconds = 0;
  std::string level;
  std::vector<Check> checks;
  std::vector<ErrorPoint> errors;
  std::vector<std::string> routes;
  std::int64_t not_run = 0;
};

struct PropertyCount {
  std::string name;
  std::int64_t cases = 0;
  std::int64_t skipped = 0;
};

struct TokenClassCount {
  std::string m;
  std::int64_t calls = 0;
};

struct FuzzSection {
  Verdict verdict = Verdict::kFailed;
  double seconds = 0;
  std::int64_t cases = 0;
  std::int64_t skipped = 0;
  std::vector<PropertyCount> properties;
  std::vector<TokenClassCount> m_classes;
  std::map<std::string, std::int64_t> routes;
  std::vector<Failure> failures;
};

struct Report {
  Verdict verdict = Verdict::kFailed;
  std::string thinmm;  // the release that wrote it
  std::string command;
  std::string candidate;
  std::string workload;
  std::string device;
  std::string device_name;
  std::uint64_t seed = 0;
  double seconds = 0;
  std::optional<std::string> error;  // why the run came to no end
  std::vector<std::string> skip;     // the checks that the user left out
  std::vector<std::string> not_covered;
  std::optional<double> weight_error;  // relative, if the candidate was judged on weights that it had changed
  std::optional<CheckSection> check;
  std::optional<FuzzSection> fuzz;
  std::optional<Result> perf;
};

inline constexpr std::size_t kMaxResultsBytes = std::size_t{64} << 20U;

std::string render_json(const Report& report);

// Both throw support::InputError, which names the file, for what is no result or is a later version's.
Report parse_report(const std::string& text, const std::string& file);
Report read_report(const std::string& path);

}  // namespace thinmm::report
