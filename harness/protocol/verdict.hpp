// What became of one case.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "harness/protocol/worker_failure.hpp"
#include "reference/judge.hpp"

namespace thinmm::harness {

enum class Outcome : std::uint8_t { kPassed, kFailed, kSkipped };

constexpr const char* name_of(Outcome outcome) {
  if (outcome == Outcome::kPassed) return "passed";
  return outcome == Outcome::kFailed ? "failed" : "skipped";
}

// Starts the last line of a failure's message, where the cause shows.
inline constexpr const char* kCauseHeading = "\nlikely cause: ";

// A call or replay step that ran and was verified.
struct CallRecord {
  int plan = 0;
  std::int64_t m = 0;
  std::int64_t repeats = 1;
  std::string route;  // empty unless the candidate is ours
  reference::Errors errors;
  std::uint64_t bits = 0;  // a hash of the last y
};

struct Verdict {
  // kSkipped: the candidate answered THINMM_UNSUPPORTED where it may, its form has no room for the case, or a
  // forced route declined every call.
  Outcome outcome = Outcome::kPassed;
  // Of a failure, in one word: a Violation's bound, or "guard", "input", "same-bits", "status", "crash", "hang",
  // "fault", "round-trip".
  std::string kind;
  std::string message;  // of a failure or a skip
  int step = -1;        // the step that failed, if that is known
  reference::ErrorMap map;
  std::vector<CallRecord> calls;

  [[nodiscard]] bool failed() const { return outcome == Outcome::kFailed; }
};

inline Verdict verdict_of(const WorkerFailure& failure) {
  return {.outcome = Outcome::kFailed, .kind = failure.kind(), .message = failure.what()};
}

void to_json(nlohmann::json& json, const Verdict& value);
void from_json(const nlohmann::json& json, Verdict& value);

}  // namespace thinmm::harness
