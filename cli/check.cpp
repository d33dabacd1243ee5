#include <algorithm>
#include <iterator>
#include <sstream>

#include "cli/cases.hpp"
#include "cli/report/tables.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "cli/values.hpp"
#include "conformance/check_stage.hpp"
#include "fuzz/shrink.hpp"
#include "support/parallel.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::cli {
namespace {

using conformance::CheckResult;
using conformance::FailedCase;

constexpr double kShrinkSeconds = 5;
constexpr double kProgressSeconds = 5;
constexpr int kMaxFailedChecks = 3;
constexpr int kCoresForSideBySide = 8;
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

report::Check to_check(const CheckResult& result) {
  report::Check check{result.name,  name_of(result.outcome), result.note, result.cases, result.skipped,
                      result.calls, result.seconds};
  for (const FailedCase& failure : result.failures)
    check.failures.push_back(to_report(failure.test, failure.verdict, failure.rerun));
  return check;
}

report::CheckSection to_section(const conformance::CheckReport& found) {
  report::CheckSection section{.verdict = found.passed() ? report::Verdict::kPassed : report::Verdict::kFailed,
                               .routes = found.routes,
                               .not_run = found.not_run};
  for (const CheckResult& result : found.checks) section.checks.push_back(to_check(result));
  for (const auto& [layer, m, errors] : found.errors) {
    section.errors.push_back({layer, m, errors.worst(), errors.whole, errors.row, errors.probe, errors.element});
  }
  return section;
}

void print_check(const CheckResult& check) {
  const bool failed = check.outcome == harness::Outcome::kFailed;
  say("{:<18}{:<8}{:>6}{:>8}{:>9}{:>8.1f}{}{}\n", check.name, failed ? "FAILED" : name_of(check.outcome), check.cases,
      check.skipped, check.calls, check.seconds, check.note.empty() ? "" : "  ", check.note);
  for (std::size_t i = 0; i < check.failures.size(); ++i) {
    const FailedCase& failure = check.failures[i];
    if (i < kShownInFull || !failure.replayable()) {
      say("\n{}", describe(failure));
    } else {
      say("\n  also {}: {}\n  {}\n", failure.verdict.kind, describe(failure.test), failure.rerun);
    }
  }
  if (failed) say("\n");
}

void print_summary(const report::CheckSection& section) {
  report::Check total;
  for (const report::Check& check : section.checks) {
    total.cases += check.cases;
    total.skipped += check.skipped;
    total.calls += check.calls;
  }
  if (const auto left_out = std::ranges::count_if(section.checks, &report::Check::left_out); left_out > 0) {
    say("{:<18}{:<8}{}\n", fmt::format("{} more", left_out), "skipped",
        report::joined(left_out_by_reason(section.checks), "; "));
  }
  say("{} cases with {} verified calls; {} skipped\n", total.cases, total.calls, total.skipped);
  if (!section.errors.empty()) {
    const report::ErrorPoint worst = std::ranges::max(section.errors, {}, &report::ErrorPoint::ratio);
    say("largest error on the default data: {:.3g} of its bound ({}, M={})\n", worst.ratio, worst.layer, worst.m);
  }
  if (total.cases == 0) say("Nothing was checked.\n");
  if (section.not_run > 0) say("{} more checks were not run; --keep-going runs them.\n", section.not_run);
}

void add_names(const std::string& list, std::vector<std::string>& chosen) {
  std::istringstream names(list + ",");
  for (std::string name; std::getline(names, name, ',');) {
    conformance::require_check_name(name);
    if (std::ranges::count(chosen, name) == 0) chosen.push_back(name);
  }
}

class CheckStage final : public Stage {
 public:
  [[nodiscard]] std::string name() const override { return "check"; }

  void declare(Arguments& arguments) override {
    arguments.custom(
        "--only", "CHECKS", [this](const std::string& list) { add_names(list, given_.only); },
        "Run just these checks, separated by commas: " + report::joined(conformance::check_names(), ", "));
    arguments.custom(
        "--skip", "CHECKS", [this](const std::string& list) { add_names(list, given_.skip); },
        "Leave out these checks; the verdict and every report say so");
    arguments.custom(
        "--replays", "N",
        [this](const std::string& word) { given_.replays = parse_integer("--replays", word, 1, 100'000'000); },
        "Verified replays of each graph and route (default: 1000 on a GPU, 20 on the host)");
    arguments.flag("--small", given_.small, "Few and small cases, for compute-sanitizer");
    arguments.custom(
        "--route-shard", "I/N", [this](const std::string& word) { shard_ = parse_shard("--route-shard", word); },
        "Take one of N disjoint shares of libthinmm's routes");
    arguments.flag("--keep-going", keep_going_,
                   fmt::format("Do not stop after {} failed checks, nor after a failed stage", kMaxFailedChecks));
  }

  [[nodiscard]] bool keeps_going() const override { return keep_going_; }

  report::Verdict run(const RunOptions& options, report::Report& report) override {
    const support::Stopwatch watch;
    report.skip = given_.skip;
    harness::Worker worker(options.worker_options());
    double last_line = 0;
    const auto on_case = [&](const CheckResult& so_far) {
      if (so_far.seconds < last_line + kProgressSeconds) return;
      say("{:<18}{:<8}{:>6}\n", so_far.name, "...", so_far.cases);
      last_line = so_far.seconds;
    };
    const auto on_check = [&](CheckResult& check) {
      add_shrunk(worker, options, check.failures);
      for (FailedCase& failure : check.failures) {
        if (failure.replayable()) failure.rerun = fuzz::save_failure(failure.test, failure.verdict, options.rerun);
      }
      if (!to_check(check).left_out()) print_check(check);
      last_line = 0;
    };
    say("{:<18}{:<8}{:>6}{:>8}{:>9}{:>8}\n", "check", "verdict", "cases", "skipped", "calls", "seconds");
    const conformance::CheckReport found = run_checks(worker, check_options(options), {on_case, on_check});

    report::CheckSection& section = report.check.emplace(to_section(found));
    if (options.level == reference::Level::kStrict) report.weight_error = found.weight_error;
    section.level = name_of(options.level);
    section.seconds = watch.seconds();
    print_summary(section);
    add_gaps(options, section, report.not_covered);
    return section.verdict;
  }

 private:
  void add_gaps(const RunOptions& options, const report::CheckSection& section, std::vector<std::string>& gaps) const {
    std::ranges::move(left_out_by_reason(section.checks), std::back_inserter(gaps));
    std::vector<std::string> declined;
    for (const report::Check& check : section.checks) {
      if (check.skipped > 0) declined.push_back((check.cases > 0 ? "part of " : "") + check.name);
    }
    if (!declined.empty()) gaps.push_back(report::joined(declined, ", ") + " (declined)");
    if (!given_.only.empty()) gaps.emplace_back("other checks (--only)");
    if (!options.token_counts.empty()) gaps.emplace_back("other token counts (--m)");
    if (options.level != reference::Level::kStrict) gaps.emplace_back("the bound on each element (--level challenge)");
    if (given_.small) gaps.emplace_back("full sizes (--small)");
    if (shard_.count > 1) gaps.emplace_back("other routes (--route-shard)");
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
    result.side_by_side = given_.only.empty() && support::thread_count() >= kCoresForSideBySide;
    result.tears_down = true;
    return result;
  }

  conformance::CheckOptions given_;
  Shard shard_;
  bool keep_going_ = false;
};

}  // namespace

std::unique_ptr<Stage> make_check_stage() { return std::make_unique<CheckStage>(); }

}  // namespace thinmm::cli
