#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>

#include "cli/cases.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "cli/values.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/properties.hpp"
#include "harness/client/run_case.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::cli {
namespace {

constexpr std::int64_t kGateCases = 700;
constexpr std::int64_t kGateCasesOfBoth = 1100;  // with experts too, so that each property gets as many
constexpr double kGateSeconds = 5;

void print_failure(const fuzz::Failure& failure) {
  say("FAILED {} ({})\n  case: {}\n  {}\n", failure.property, failure.shrunk.verdict.kind,
      describe(failure.shrunk.test), failure.shrunk.verdict.message);
  if (!failure.shrunk.note.empty()) say("  note: {}\n", failure.shrunk.note);
  say("  {}\n", failure.rerun);
}

// One line for each kernel: the part of a route's name before the first colon.
void print_routes(const fuzz::FuzzReport& report) {
  struct Reach {
    int reached = 0;
    int known = 0;
  };
  std::map<std::string, Reach> kernels;
  for (const auto& [route, calls] : report.calls_by_route) {
    Reach& reach = kernels[route.substr(0, route.find(':'))];
    reach.reached += calls > 0 ? 1 : 0;
    ++reach.known;
  }
  std::string line;
  for (const auto& [kernel, reach] : kernels) {
    line += fmt::format("{}{} {} of {}", line.empty() ? "" : ", ", kernel, reach.reached, reach.known);
  }
  say("routes reached: {}\n", line.empty() ? "unknown; only libthinmm names its routes" : line);
}

void print_summary(const fuzz::FuzzReport& report) {
  say("{:<12}{:>10}{:>10}\n", "property", "cases", "skipped");
  for (const fuzz::Tally& tally : report.properties) {
    say("{:<12}{:>10}{:>10}\n", tally.name, tally.cases, tally.skipped);
  }
  std::string classes;
  for (const fuzz::TokenClass& tokens : report.token_classes) {
    classes += fmt::format("{}{}: {}", classes.empty() ? "" : ", ", tokens.name, tokens.calls);
  }
  say("verified calls by M class: {}\n", classes);
  print_routes(report);
  if (report.layers_only) say("Only the workload's layers were fuzzed: the candidate takes no other shapes.\n");
  if (report.total.cases == 0) {
    say("The candidate declined every case, so nothing was checked.\n");
  } else if (!report.verified_anything()) {
    say("No call of one token or more passed, so nothing was verified.\n");
  }
}

report::FuzzSection to_section(const fuzz::FuzzReport& found) {
  report::FuzzSection section{.verdict = found.passed() ? report::Verdict::kPassed : report::Verdict::kFailed,
                              .cases = found.total.cases,
                              .skipped = found.total.skipped,
                              .routes = found.calls_by_route};
  for (const fuzz::Tally& tally : found.properties)
    section.properties.push_back({tally.name, tally.cases, tally.skipped});
  for (const fuzz::TokenClass& tokens : found.token_classes) section.m_classes.push_back({tokens.name, tokens.calls});
  for (const auto& [property, shrunk, rerun] : found.failures) {
    report::Failure& failure = section.failures.emplace_back(to_report(shrunk.test, shrunk.verdict, rerun));
    failure.property = property;
    failure.note = shrunk.note;
  }
  return section;
}

// Of the candidate as a whole, and not of a case.
void add_failure(const harness::Verdict& verdict, report::FuzzSection& section) {
  say("FAILED ({}): {}\n", verdict.kind, verdict.message);
  section.failures.push_back(to_report({}, verdict, ""));
  section.verdict = report::Verdict::kFailed;
}

class FuzzStage final : public Stage {
 public:
  explicit FuzzStage(bool alone) : alone_(alone) {}

  [[nodiscard]] std::string name() const override { return "fuzz"; }

  void declare(Arguments& arguments) override {
    if (!alone_) {
      arguments.duration("--fuzz-time", seconds_,
                         fmt::format("How long to fuzz (default: {} or {} cases, {}s at most)", kGateCases,
                                     kGateCasesOfBoth, kGateSeconds));
      return;
    }
    arguments.duration("--time", seconds_, "How long to fuzz (default: 60s, or until --cases is reached)");
    arguments.integer("--cases", 1, INT64_MAX / INT32_MAX, cases_, "Stop after this many cases");
    arguments.custom(
        "--shard", "I/N", [this](const std::string& word) { shard_ = parse_shard("--shard", word); },
        "Take one of N disjoint shares of the seed's cases");
    arguments.repeated("--property", "NAME", given_.properties,
                       fmt::format("Only this one of {}; repeatable", fmt::join(fuzz::property_names(), ", ")));
    arguments.integer("--max-failures", 1, 1000, given_.failures, "Stop after this many failures");
    arguments.duration("--shrink-time", given_.shrink_seconds, "How long to shrink each failure");
  }

  report::Verdict run(const RunOptions& options, report::Report& report) override {
    const support::Stopwatch watch;
    harness::Worker worker(options.worker_options());
    report::FuzzSection section;
    try {
      const fuzz::FuzzReport found = fuzz_aloud(worker, options);
      section = to_section(found);
      if (options.level == reference::Level::kStrict) report.weight_error = worker.traits().weight_error;
      if (found.layers_only) report.not_covered.emplace_back("fuzzing of other shapes than the workload's");
      if (found.passed()) worker.finish();
    } catch (const harness::WorkerFailure& failure) {
      add_failure(verdict_of(failure), section);
    }
    if (section.skipped > 0) report.not_covered.push_back(fmt::format("{} fuzzed cases (declined)", section.skipped));
    if (!given_.properties.empty()) report.not_covered.emplace_back("other properties (--property)");
    if (alone_ && !options.token_counts.empty()) report.not_covered.emplace_back("other token counts (--m)");
    section.seconds = watch.seconds();
    return report.fuzz.emplace(section).verdict;
  }

 private:
  fuzz::FuzzReport fuzz_aloud(harness::Worker& worker, const RunOptions& options) const {
    const support::Stopwatch watch;
    double next_line = 5;
    std::size_t printed = 0;
    fuzz::FuzzReport report =
        run_campaign(worker, fuzz_options(options, worker.traits()), [&](const fuzz::FuzzReport& so_far) {
          for (; printed < so_far.failures.size(); ++printed) print_failure(so_far.failures[printed]);
          if (watch.seconds() < next_line) return;
          say("{:.0f} s: {} cases, {} failed\n", watch.seconds(), so_far.total.cases, so_far.failures.size());
          next_line = watch.seconds() + std::clamp(watch.seconds() / 4, 5.0, 300.0);
        });
    print_summary(report);
    return report;
  }

  [[nodiscard]] fuzz::FuzzOptions fuzz_options(const RunOptions& options, const harness::Traits& traits) const {
    fuzz::FuzzOptions result = given_;
    result.seed = options.seed;
    result.level = options.level;
    result.token_counts = options.token_counts;
    result.deadline_seconds = options.deadline_seconds;
    result.rerun = options.rerun;
    result.shard = shard_.index;
    result.shards = shard_.count;
    if (cases_ > 0) result.cases = cases_;
    if (seconds_ > 0) {
      result.seconds = seconds_;
    } else if (cases_ > 0) {
      result.seconds = std::numeric_limits<double>::infinity();
    } else if (!alone_) {
      result.cases = traits.has_projection && traits.has_experts ? kGateCasesOfBoth : kGateCases;
      result.seconds = kGateSeconds;
    }
    return result;
  }

  bool alone_;
  double seconds_ = 0;
  std::int64_t cases_ = 0;
  Shard shard_;
  fuzz::FuzzOptions given_;
};

}  // namespace

std::unique_ptr<Stage> make_fuzz_stage(bool alone) { return std::make_unique<FuzzStage>(alone); }

}  // namespace thinmm::cli
