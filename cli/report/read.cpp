#include <fmt/core.h>

#include <limits>

#include "cli/report/report.hpp"
#include "perf/result/json.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/json_fields.hpp"

namespace thinmm::report {
namespace {

constexpr std::int64_t kNewestVersion = 1;
constexpr std::size_t kMaxResultsBytes = std::size_t{64} << 20U;
constexpr int kMaxNesting = 32;

// JSON has no infinity, and writes null in its place.
double ratio_of(const nlohmann::json& json) {
  return json.is_null() ? std::numeric_limits<double>::infinity() : json.get<double>();
}

}  // namespace

void from_json(const nlohmann::json& json, ErrorMap& map) {
  map = {json.at("m"), json.at("n"), json.at("rows"), json.at("cols"), {}};
  for (const nlohmann::json& cell : json.at("cells")) map.cells.push_back(ratio_of(cell));
  const std::int64_t cells = std::ssize(map.cells);
  if (map.rows < 0 || map.cols < 0 || map.rows > cells || map.cols > cells || map.rows * map.cols != cells) {
    throw std::invalid_argument("an error_map does not have rows times cols cells");
  }
}

void from_json(const nlohmann::json& json, Failure& failure) {
  support::read_field(json, "case", failure.test_case);
  support::read_field(json, "message", failure.message);
  support::read_field(json, "rerun", failure.rerun);
  support::read_field(json, "error_map", failure.error_map);
}

void from_json(const nlohmann::json& json, ErrorPoint& point) {
  point = {json.at("layer"), json.at("m"), ratio_of(json.at("ratio"))};
}

THINMM_FROM_JSON(Check, name, verdict, note, cases, skipped, seconds, failures)
THINMM_FROM_JSON(Report, command, candidate, workload, device, device_name, seed, seconds, perf)

Report parse_report(const nlohmann::json& results, const std::string& file) {
  if (!results.contains("format") || results["format"] != "thinmm-results") {
    throw support::InputError(file, 0, "this is no file of results; --json writes one");
  }
  try {
    if (const auto version = results.at("version").get<std::int64_t>(); version > kNewestVersion) {
      throw std::invalid_argument(
          fmt::format("its version is {}, and this release reads up to {}", version, kNewestVersion));
    }
    auto report = results.get<Report>();
    report.verdict = perf::parse_verdict(results.at("verdict"));
    if (results.contains("check")) {
      support::read_field(results["check"], "checks", report.checks);
      support::read_field(results["check"], "errors", report.errors);
      for (Check& check : report.checks) check.stage = "check";
    }
    if (results.contains("fuzz")) {
      Check& fuzz = report.checks.emplace_back(results["fuzz"].get<Check>());
      fuzz.stage = fuzz.name = "fuzz";
    }
    return report;
  } catch (const std::exception& error) {
    throw support::InputError(file, 0, fmt::format("cannot read these results: {}", error.what()));
  }
}

Report read_report(const std::string& path) {
  const auto limit_nesting = [&](int depth, nlohmann::json::parse_event_t /*event*/, nlohmann::json& /*value*/) {
    if (depth > kMaxNesting) throw support::InputError(path, 0, "the JSON is nested too deeply to be results");
    return true;
  };
  try {
    return parse_report(nlohmann::json::parse(support::read_text_file(path, kMaxResultsBytes), limit_nesting), path);
  } catch (const nlohmann::json::exception& error) {
    throw support::InputError(path, 0, fmt::format("not JSON: {}", error.what()));
  }
}

}  // namespace thinmm::report
