#include "cli/stage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/report_options.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::cli {
namespace {

constexpr int kResultsVersion = 1;

std::string verdict_name(Exit exit) {
  if (exit == Exit::kPassed) return "passed";
  return exit == Exit::kInconclusive ? "inconclusive" : "failed";
}

std::string candidate_name(const RunOptions& options) {
  return options.candidate.empty() ? "libthinmm" : options.candidate;
}

nlohmann::json describe_run(const std::string& command, const RunOptions& options) {
  return {{"format", "thinmm-results"},
          {"version", kResultsVersion},
          {"thinmm", THINMM_VERSION},
          {"command", command},
          {"candidate", candidate_name(options)},
          {"workload", options.workload.name},
          {"device", options.on_gpu ? "cuda" : "host"},
          {"device_name", options.device_name},
          {"seed", options.seed}};
}

class StagedCommand final : public Command {
 public:
  StagedCommand(std::string name, std::vector<std::unique_ptr<Stage>> stages)
      : name_(std::move(name)), stages_(std::move(stages)) {}

  void declare(Arguments& arguments) override {
    common_.declare_candidate(arguments);
    common_.declare(arguments);
    if (std::ranges::any_of(stages_, &Stage::runs_cases)) common_.declare_checking(arguments);
    for (const auto& stage : stages_) stage->declare(arguments);
    reports_.declare(arguments);
  }

  Exit run() override {
    const support::Stopwatch watch;
    const RunOptions options = resolve_options();
    fmt::print("thinmm {}: {} on {}, workload {}, seed {}\n", name_, candidate_name(options), options.device_name,
               options.workload.name, options.seed);

    nlohmann::json results = describe_run(name_, options);
    const Exit verdict = run_stages(options, results);
    results["verdict"] = verdict_name(verdict);
    results["seconds"] = watch.seconds();
    reports_.write(results);

    fmt::print("\n{} {} in {:.1f} s {}\n", name_, verdict_name(verdict), watch.seconds(), options.where_it_ran());
    return verdict;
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
    return options;
  }

  // The speed of a wrong kernel means nothing, so a failure ends the run.
  Exit run_stages(const RunOptions& options, nlohmann::json& results) {
    Exit verdict = stages_.empty() ? Exit::kFailed : Exit::kPassed;
    for (const auto& stage : stages_) {
      if (verdict == Exit::kFailed) {
        fmt::print("{}: not run, because an earlier stage failed\n", stage->name());
        continue;
      }
      if (stages_.size() > 1) fmt::print("\n== {} ==\n", stage->name());
      const support::Stopwatch watch;
      nlohmann::json section = nlohmann::json::object();
      const Exit outcome = stage->run(options, section);
      section["verdict"] = verdict_name(outcome);
      section["seconds"] = watch.seconds();
      results[stage->name()] = std::move(section);
      if (outcome != Exit::kPassed) verdict = outcome == Exit::kInconclusive ? outcome : Exit::kFailed;
    }
    return verdict;
  }

  std::string name_;
  std::vector<std::unique_ptr<Stage>> stages_;
  CommonOptions common_;
  ReportOptions reports_;
};

}  // namespace

std::unique_ptr<Command> make_staged_command(std::string name, std::vector<std::unique_ptr<Stage>> stages) {
  return std::make_unique<StagedCommand>(std::move(name), std::move(stages));
}

}  // namespace thinmm::cli
