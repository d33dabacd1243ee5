#include "cli/stage.hpp"

#include <algorithm>
#include <utility>

#include "cli/report/tables.hpp"
#include "cli/report_options.hpp"
#include "cli/terminal.hpp"
#include "support/input_error.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::cli {
namespace {

using report::Verdict;

report::Report describe_run(const std::string& command, const RunOptions& options) {
  return {.thinmm = THINMM_VERSION,
          .command = command,
          .candidate = options.candidate.empty() ? "libthinmm" : options.candidate,
          .workload = options.workload.name,
          .device = options.on_gpu ? "cuda" : "host",
          .device_name = options.device_name,
          .seed = options.seed};
}

// So that a run without a GPU does not end on figures that say nothing about one.
void print_what_the_host_showed(const report::Report& report) {
  std::int64_t calls = 0;
  for (const report::Check& check : report.check->checks) calls += check.calls;
  say("This run showed that {} is right on the CPU, in {} checked calls and {} fuzzed cases, and that the timing stage "
      "works.\n",
      support::one_line(report.candidate), calls, report.fuzz->cases);
  say("Its timings are the CPU's, and say nothing about any GPU kernel.\n");
}

void print_ending(const report::Report& report, const RunOptions& options) {
  const bool passed = report.verdict == Verdict::kPassed;
  const bool whole_gate = report.check && report.fuzz && report.perf;
  if (passed && whole_gate && !options.on_gpu && report.perf->floors.empty()) print_what_the_host_showed(report);
  const std::string gaps = report.verdict == Verdict::kFailed ? "" : report::joined(report.not_covered, "; ");
  say("\n{} {} in {:.1f} s {}{}\n", report.command, verdict_text(report), report.seconds,
      support::one_line(options.where_it_ran()), gaps.empty() ? "" : "; not covered: " + support::one_line(gaps));
}

class StagedCommand final : public Command {
 public:
  StagedCommand(std::string name, std::vector<std::unique_ptr<Stage>> stages)
      : name_(std::move(name)), stages_(std::move(stages)) {}

  void declare(Arguments& arguments) override {
    common_.declare_candidate(arguments);
    common_.declare(arguments);
    common_.declare_deadline(arguments);
    if (std::ranges::any_of(stages_, &Stage::runs_cases)) common_.declare_checking(arguments);
    for (const auto& stage : stages_) stage->declare(arguments);
    reports_.declare(arguments);
  }

  Exit run() override {
    const support::Stopwatch watch;
    reports_.withdraw(name_, "the run has not finished");
    const RunOptions options = resolve_options();
    report::Report& report = report_.emplace(describe_run(name_, options));
    say("thinmm {}: {} on {}, workload {}, seed {}\n", name_, support::one_line(report.candidate), options.device_name,
        support::one_line(options.workload.name), options.seed);

    report.verdict = run_stages(options, report);
    report.seconds = watch.seconds();
    finished_ = true;
    // The verdict is the last line, after a report that goes to stdout, and also if one cannot be written.
    try {
      reports_.write(report);
    } catch (const support::InputError&) {
      print_ending(report, options);
      throw;
    }
    print_ending(report, options);
    if (report.verdict == Verdict::kInconclusive) return Exit::kInconclusive;
    return report.verdict == Verdict::kPassed ? Exit::kPassed : Exit::kFailed;
  }

  void abandon(const std::string& why) override {
    if (!report_) reports_.withdraw(name_, why);
    if (!report_ || finished_) return;
    report_->error = why;
    try {
      reports_.write(*report_);
    } catch (const support::InputError& error) {
      throw support::InputError(why + "; " + error.what());
    }
  }

 private:
  RunOptions resolve_options() {
    RunOptions options = common_.read_inputs();
    std::string gpu_option;
    for (const auto& stage : stages_) {
      stage->read_inputs(options);
      if (gpu_option.empty()) gpu_option = stage->gpu_option();
    }
    common_.choose_device(options, gpu_option);
    for (const auto& stage : stages_) stage->prepare(options);
    return options;
  }

  // The speed of a wrong kernel means nothing, so a failure ends the run.
  Verdict run_stages(const RunOptions& options, report::Report& report) {
    const bool keep_going = std::ranges::any_of(stages_, &Stage::keeps_going);
    Verdict verdict = stages_.empty() ? Verdict::kFailed : Verdict::kPassed;
    for (const auto& stage : stages_) {
      if (verdict == Verdict::kFailed && !keep_going) {
        say("{}: not run, because an earlier stage failed; --keep-going runs it\n", stage->name());
        continue;
      }
      if (stages_.size() > 1) say("\n== {} ==\n", stage->name());
      verdict = std::max(verdict, stage->run(options, report));
    }
    return verdict;
  }

  std::string name_;
  std::vector<std::unique_ptr<Stage>> stages_;
  CommonOptions common_;
  ReportOptions reports_;
  std::optional<report::Report> report_;  // once the stages have begun
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Command> make_staged_command(std::string name, std::vector<std::unique_ptr<Stage>> stages) {
  return std::make_unique<StagedCommand>(std::move(name), std::move(stages));
}

}  // namespace thinmm::cli
