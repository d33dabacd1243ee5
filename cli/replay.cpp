#include <fmt/core.h>

#include <map>

#include "cli/subcommands.hpp"
#include "fuzz/saved_case.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::cli {
namespace {

using harness::Outcome;
using harness::Verdict;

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
      fmt::print("{}: {}\n", files[i], describe(cases[i]));
      ++counts[replay(worker, cases[i], options.deadline_seconds)];
    }
    const bool passed = counts[Outcome::kFailed] == 0 && counts[Outcome::kPassed] > 0;
    fmt::print("\nreplay {} ({} passed, {} failed, {} skipped) {}\n", passed ? "passed" : "failed",
               counts[Outcome::kPassed], counts[Outcome::kFailed], counts[Outcome::kSkipped], options.where_it_ran());
    return passed ? Exit::kPassed : Exit::kFailed;
  }

 private:
  Outcome replay(harness::Worker& worker, const reference::Case& test, double deadline_seconds) const {
    for (std::int64_t run = 1; run <= repeats_; ++run) {
      const Verdict verdict = run_case(worker, test, deadline_seconds);
      if (verdict.outcome == Outcome::kPassed) continue;
      if (verdict.failed()) {
        fmt::print("  FAILED ({}){}: {}\n", verdict.kind, repeats_ > 1 ? fmt::format(" in run {}", run) : "",
                   verdict.message);
      } else {
        fmt::print("  skipped: {}\n", verdict.message);
      }
      return verdict.outcome;
    }
    fmt::print("  passed\n");
    return Outcome::kPassed;
  }

  CommonOptions common_;
  std::vector<std::string> paths_;
  std::int64_t repeats_ = 1;
};

}  // namespace

std::unique_ptr<Command> make_replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace thinmm::cli
