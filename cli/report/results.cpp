#include "cli/report/results.hpp"

#include <fmt/core.h>

#include "perf/result/json.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/json_fields.hpp"
#include "support/json_nesting.hpp"
#include "support/json_text.hpp"

namespace thinmm::report {
namespace {

constexpr const char* kFormat = "thinmm-results";
constexpr std::int64_t kNewestVersion = 1;
constexpr int kMaxNesting = 32;

}  // namespace

// "case" cannot be a member's name.
void to_json(nlohmann::json& json, const Failure& value) {
  json["case"] = value.test_case;
  THINMM_WRITE_FIELDS(message, rerun, kind, error_map, property, note)
}

void from_json(const nlohmann::json& json, Failure& value) {
  support::read_field(json, "case", value.test_case);
  THINMM_READ_FIELDS(message, rerun, kind, error_map, property, note)
}

THINMM_JSON(Check, name, verdict, note, cases, skipped, calls, seconds, failures)
THINMM_JSON(ErrorPoint, layer, m, ratio, whole, row, probe, element)
THINMM_JSON(CheckSection, verdict, seconds, level, checks, errors, routes, not_run)
THINMM_JSON(PropertyCount, name, cases, skipped)
THINMM_JSON(TokenClassCount, m, calls)
THINMM_JSON(FuzzSection, verdict, seconds, cases, skipped, properties, m_classes, routes, failures)
THINMM_JSON(Report, verdict, thinmm, command, candidate, workload, device, device_name, seed, seconds, error, skip,
            not_covered, weight_error, check, fuzz, perf)

std::string render_json(const Report& report) {
  nlohmann::json json = report;
  json.update({{"format", kFormat}, {"version", kNewestVersion}});
  return support::json_text(json);
}

Report parse_report(const std::string& text, const std::string& file) {
  support::refuse_deep_nesting(text, file, kMaxNesting);
  nlohmann::json results;
  try {
    results = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    throw support::InputError(file, 0, fmt::format("not JSON: {}", error.what()));
  }
  if (!results.contains("format") || results["format"] != kFormat) {
    throw support::InputError(file, 0, "this is no file of results; --json writes one");
  }
  try {
    if (const auto version = results.at("version").get<std::int64_t>(); version > kNewestVersion) {
      throw std::invalid_argument(
          fmt::format("its version is {}, and this release reads up to {}", version, kNewestVersion));
    }
    if (!results.contains("verdict")) throw std::invalid_argument("it has no verdict");
    return results.get<Report>();
  } catch (const std::exception& error) {
    throw support::InputError(file, 0, fmt::format("cannot read these results: {}", error.what()));
  }
}

Report read_report(const std::string& path) {
  return parse_report(support::read_text_file(path, kMaxResultsBytes), path);
}

}  // namespace thinmm::report
