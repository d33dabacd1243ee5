#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/cases.hpp"
#include "cli/report/tables.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "fuzz/saved_case.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::cli {
namespace {

using harness::Outcome;

// Added to cases that look at no output, and so would pass a kernel that does nothing.
reference::Case plain_call(const RunOptions& options) {
  const reference::Layer& layer = options.workload.layers.front();
  return single_call(weights_of(layer, options.seed), call_of(layer, 1));
}

class ReplayCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.repeated("CASE", "", paths_, "Case files, or folders of them");
    common_.declare_candidate(arguments);
    common_.declare_device(arguments);
    common_.declare_workload(arguments);
    common_.declare_deadline(arguments);
    arguments.integer("--repeat", 1, 1'000'000'000, repeats_, "Run each case this often, or until it fails");
  }

  Exit run() override {
    RunOptions options = common_.read_inputs();
    const std::vector<std::string> files = fuzz::find_case_files(paths_);
    std::vector<reference::Case> cases;
    cases.reserve(files.size());
    for (const std::string& file : files) cases.push_back(fuzz::load_case(file));
    common_.choose_device(options);

    harness::Worker worker(options.worker_options());
    std::map<Outcome, int> counts;
    for (std::size_t i = 0; i < cases.size(); ++i) {
      say("{}: {}\n", support::one_line(files[i]), describe(cases[i]));
      ++counts[replay(worker, cases[i], options.deadline_seconds)];
    }
    const auto all_passed = [&] { return counts[Outcome::kFailed] == 0 && counts[Outcome::kPassed] > 0; };
    if (all_passed() && !verified_) {
      say("Nothing was verified by these cases, so one is added: {}\n", describe(plain_call(options)));
      if (replay(worker, plain_call(options), options.deadline_seconds) != Outcome::kPassed) ++counts[Outcome::kFailed];
    }
    const std::string changed = all_passed() ? report::changed_weights_text(worker.traits().weight_error) : "";
    if (const harness::Verdict verdict = all_passed() ? harness::tear_down(worker) : harness::Verdict{};
        verdict.failed()) {
      say("FAILED ({}): {}\n", verdict.kind, verdict.message);
      ++counts[Outcome::kFailed];
    }
    const bool passed = all_passed();
    say("\nreplay {} ({} passed, {} failed, {} skipped) {}\n", passed ? "passed" + changed : "failed",
        counts[Outcome::kPassed], counts[Outcome::kFailed], counts[Outcome::kSkipped], options.where_it_ran());
    return passed ? Exit::kPassed : Exit::kFailed;
  }

 private:
  Outcome replay(harness::Worker& worker, const reference::Case& test, double deadline_seconds) {
    for (std::int64_t run = 1; run <= repeats_; ++run) {
      const harness::Verdict verdict = run_case(worker, test, deadline_seconds);
      verified_ |= std::ranges::any_of(verdict.calls, [](const harness::CallRecord& call) { return call.m > 0; });
      if (verdict.outcome == Outcome::kPassed) continue;
      if (verdict.failed()) {
        say("  FAILED ({}){}: {}\n", verdict.kind, repeats_ > 1 ? fmt::format(" in run {}", run) : "", verdict.message);
      } else {
        say("  skipped: {}\n", verdict.message);
      }
      return verdict.outcome;
    }
    say("  passed\n");
    return Outcome::kPassed;
  }

  CommonOptions common_;
  std::vector<std::string> paths_;
  std::int64_t repeats_ = 1;
  bool verified_ = false;  // a value of y
};

}  // namespace

std::unique_ptr<Command> make_replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace thinmm::cli
