// The check stage: `thinmm check` and the GoogleTest suites both run this.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/client/worker.hpp"
#include "harness/protocol/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::conformance {

struct CheckOptions {
  reference::Level level = reference::Level::kStrict;
  std::uint64_t seed = 0;
  std::vector<std::int64_t> token_counts;  // if any, they replace the M of the checks on the workload's layers
  std::vector<std::string> only;           // the names of the checks to run; none: all that apply
  std::vector<std::string> skip;           // checks that are listed as skipped, and not run
  std::int64_t replays = 0;                // of each graph; 0: 1,000 on a GPU and 20 on the host
  bool small = false;                      // few and small cases, for compute-sanitizer
  int shard = 0;                           // runs every shards-th route, starting with this one
  int shards = 1;
  double deadline_seconds = 0;  // for one case; 0: by its size
  int max_failed_cases = 3;     // after which a check stops
  int max_failed_checks = 0;    // after which the rest are not run; 0: no limit
  bool side_by_side = false;    // some of libthinmm's checks run in other processes, and are reported last
  bool tears_down = false;      // ends the worker after a pass, and fails if that crashes or hangs
};

struct FailedCase {
  reference::Case test;
  harness::Verdict verdict;
  std::string rerun;  // the command that repeats it, once the caller has saved the case

  // A bad argument or a difference between two processes is not what one run of a case shows.
  [[nodiscard]] bool replayable() const { return !test.plans.empty() && verdict.kind != "two-processes"; }
};

// Indented lines: the case, what is wrong, and the rerun.
std::string describe(const FailedCase& failure);

struct CheckResult {
  std::string name;
  harness::Outcome outcome = harness::Outcome::kPassed;
  std::int64_t cases = 0;    // that ran to a pass or a failure
  std::int64_t skipped = 0;  // cases, besides those
  std::int64_t calls = 0;    // verified calls and replays
  double seconds = 0;
  std::string note;  // what was reduced or skipped, and why
  std::vector<FailedCase> failures;
};

// The worst errors that one layer showed at one M.
struct ErrorPoint {
  std::string layer;
  std::int64_t m = 0;
  reference::Errors errors;
};

struct CheckReport {
  std::vector<CheckResult> checks;
  std::vector<ErrorPoint> errors;
  std::vector<std::string> routes;     // that served a call
  std::int64_t not_run = 0;            // checks, because of max_failed_checks
  std::optional<double> weight_error;  // as in Traits

  // Nothing failed, and something was checked.
  [[nodiscard]] bool passed() const;
};

struct CheckObserver {
  std::function<void(const CheckResult& so_far)> on_case;
  std::function<void(CheckResult& result)> on_check;  // may shrink the failures and fill in their rerun
};

std::vector<std::string> check_names();
// Those that can run on this device without a checkpoint, for libthinmm or for another candidate.
std::vector<std::string> check_names(harness::DeviceKind device, bool ours);
// Throws support::InputError, with a suggestion.
void require_check_name(const std::string& name);

// Throws support::InputError for an unknown name in options.only, or a candidate that does not load.
CheckReport run_checks(harness::Worker& worker, const CheckOptions& options, const CheckObserver& observer = {});

}  // namespace thinmm::conformance
