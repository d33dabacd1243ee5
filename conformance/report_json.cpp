// The check stage's section of the results file. Its keys are part of that file's format.
#include <nlohmann/json.hpp>

#include "conformance/check_stage.hpp"

namespace thinmm::conformance {
namespace {

using nlohmann::json;

json failure_json(const FailedCase& failure) {
  const harness::Verdict& verdict = failure.verdict;
  json result{
      {"case", describe(failure.test)}, {"kind", verdict.kind}, {"message", verdict.message}, {"rerun", failure.rerun}};
  if (!verdict.map.cells.empty()) result["error_map"] = verdict.map;
  return result;
}

json check_json(const CheckResult& check) {
  json failures = json::array();
  for (const FailedCase& failure : check.failures) failures.push_back(failure_json(failure));
  return {
      {"name", check.name},   {"verdict", name_of(check.outcome)}, {"cases", check.cases}, {"skipped", check.skipped},
      {"calls", check.calls}, {"seconds", check.seconds},          {"note", check.note},   {"failures", failures}};
}

json point_json(const ErrorPoint& point) {
  const reference::Errors& errors = point.errors;
  return {{"layer", point.layer}, {"m", point.m},          {"ratio", errors.worst()},  {"whole", errors.whole},
          {"row", errors.row},    {"probe", errors.probe}, {"element", errors.element}};
}

}  // namespace

void to_json(json& json, const CheckReport& report) {
  json = {{"verdict", name_of(report.passed() ? harness::Outcome::kPassed : harness::Outcome::kFailed)},
          {"checks", json::array()},
          {"errors", json::array()},
          {"routes", report.routes},
          {"not_run", report.not_run}};
  for (const CheckResult& check : report.checks) json["checks"].push_back(check_json(check));
  for (const ErrorPoint& point : report.errors) json["errors"].push_back(point_json(point));
}

}  // namespace thinmm::conformance
