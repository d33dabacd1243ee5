#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/subcommands.hpp"
#include "cli/values.hpp"
#include "conformance/check_stage.hpp"
#include "fuzz/shrink.hpp"

namespace thinmm::cli {
namespace {

using conformance::CheckResult;
using conformance::FailedCase;

constexpr double kShrinkSeconds = 5;
constexpr double kProgressSeconds = 5;
constexpr int kMaxFailedChecks = 3;
constexpr std::size_t kShownInFull = 2;  // of a check's failures

// Follows a check's first failure with a shrunk copy. The original stays, because it shows the pattern.
void add_shrunk(harness::Worker& worker, const RunOptions& options, std::vector<FailedCase>& failures) {
  if (failures.empty() || !failures.front().replayable() || failures.front().verdict.kind == "hang") return;
  FailedCase& first = failures.front();
  fuzz::Shrunk shrunk = fuzz::shrink(worker, first.test, first.verdict, kShrinkSeconds, options.deadline_seconds);
  const std::string note = shrunk.note.empty() ? "" : "\n" + shrunk.note;
  if (shrunk.test == first.test) {
    first.verdict.message += note;
    return;
  }
  shrunk.verdict.message += "\nshrunk from the case before" + note;
  failures.insert(failures.begin() + 1, {std::move(shrunk.test), std::move(shrunk.verdict)});
}

void print_check(const CheckResult& check) {
  const bool failed = check.outcome == harness::Outcome::kFailed;
  fmt::print("{:<18}{:<8}{:>6}{:>8}{:>9}{:>8.1f}{}{}\n", check.name, failed ? "FAILED" : name_of(check.outcome),
             check.cases, check.skipped, check.calls, check.seconds, check.note.empty() ? "" : "  ", check.note);
  for (std::size_t i = 0; i < check.failures.size(); ++i) {
    const FailedCase& failure = check.failures[i];
    if (i < kShownInFull || !failure.replayable()) {
      fmt::print("\n{}", describe(failure));
    } else {
      fmt::print("\n  also {}: {}\n  {}\n", failure.verdict.kind, describe(failure.test), failure.rerun);
    }
  }
  if (failed) fmt::print("\n");
}

void print_summary(const conformance::CheckReport& report) {
  CheckResult total;
  for (const CheckResult& check : report.checks) {
    total.cases += check.cases;
    total.skipped += check.skipped;
    total.calls += check.calls;
  }
  fmt::print("{} cases with {} verified calls; {} skipped\n", total.cases, total.calls, total.skipped);
  if (!report.errors.empty()) {
    const auto worst = std::ranges::max(report.errors, {}, [](const auto& point) { return point.errors.worst(); });
    fmt::print("largest error on the default data: {:.3g} of its bound ({}, M={})\n", worst.errors.worst(), worst.layer,
               worst.m);
  }
  if (total.cases == 0) fmt::print("Nothing was checked.\n");
  if (report.not_run > 0) fmt::print("{} more checks were not run; --keep-going runs them.\n", report.not_run);
}

class CheckStage final : public Stage {
 public:
  [[nodiscard]] std::string name() const override { return "check"; }

  void declare(Arguments& arguments) override {
    std::string names;
    for (const std::string& name : conformance::check_names()) names += (names.empty() ? "" : ", ") + name;
    arguments.custom(
        "--only", "CHECKS", [this](const std::string& list) { choose_checks(list); },
        "Run just these checks, separated by commas: " + names);
    arguments.custom(
        "--replays", "N",
        [this](const std::string& word) { given_.replays = parse_integer("--replays", word, 1, 100'000'000); },
        "Verified replays of each graph and route (default: 1000 on a GPU, 20 on the host)");
    arguments.flag("--small", given_.small, "Few and small cases, for compute-sanitizer");
    arguments.custom(
        "--route-shard", "I/N", [this](const std::string& word) { shard_ = parse_shard("--route-shard", word); },
        "Take one of N disjoint shares of libthinmm's routes");
    arguments.flag("--keep-going", keep_going_, fmt::format("Do not stop after {} failed checks", kMaxFailedChecks));
  }

  Exit run(const RunOptions& options, nlohmann::json& section) override {
    harness::Worker worker(options.worker_options());
    double last_line = 0;
    const auto on_case = [&](const CheckResult& so_far) {
      if (so_far.seconds < last_line + kProgressSeconds) return;
      fmt::print("{:<18}{:<8}{:>6}\n", so_far.name, "...", so_far.cases);
      last_line = so_far.seconds;
    };
    const auto on_check = [&](CheckResult& check) {
      add_shrunk(worker, options, check.failures);
      for (FailedCase& failure : check.failures) {
        if (failure.replayable()) failure.rerun = fuzz::save_failure(failure.test, failure.verdict, options.rerun);
      }
      print_check(check);
      last_line = 0;
    };
    fmt::print("{:<18}{:<8}{:>6}{:>8}{:>9}{:>8}\n", "check", "verdict", "cases", "skipped", "calls", "seconds");
    const conformance::CheckReport report = run_checks(worker, check_options(options), {on_case, on_check});
    print_summary(report);
    section = report;
    section["level"] = name_of(options.level);
    return report.passed() ? Exit::kPassed : Exit::kFailed;
  }

 private:
  void choose_checks(const std::string& list) {
    std::istringstream names(list + ",");
    for (std::string name; std::getline(names, name, ',');) {
      conformance::require_check_name(name);
      given_.only.push_back(name);
    }
  }

  [[nodiscard]] conformance::CheckOptions check_options(const RunOptions& options) const {
    conformance::CheckOptions result = given_;
    result.level = options.level;
    result.seed = options.seed;
    result.token_counts = options.token_counts;
    result.deadline_seconds = options.deadline_seconds;
    result.shard = shard_.index;
    result.shards = shard_.count;
    result.max_failed_checks = keep_going_ ? 0 : kMaxFailedChecks;
    return result;
  }

  conformance::CheckOptions given_;
  Shard shard_;
  bool keep_going_ = false;
};

}  // namespace

std::unique_ptr<Stage> make_check_stage() { return std::make_unique<CheckStage>(); }

}  // namespace thinmm::cli
