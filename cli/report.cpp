#include <fmt/core.h>

#include "cli/report/report.hpp"
#include "cli/report_options.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "perf/floors/floors.hpp"
#include "support/files.hpp"

namespace thinmm::cli {
namespace {

class ReportCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("RESULTS", "FILE", results_, "Results saved with --json");
    reports_.declare_renderings(arguments);
    arguments.output_file("--write-floors", floors_, "Write floors that these results clear by a margin");
    arguments.number("--margin", 0, 0.3, margin_, "For the score; loads get 1.5 and shapes 3 times it (default: 0.04)");
  }

  Exit run() override {
    constexpr double kDefaultMargin = 0.04;
    const report::Report report = report::read_report(results_);
    if (!floors_.empty()) {
      support::write_file_whole(
          floors_, perf::derive_floors(report.perf.value_or(perf::Result{}), margin_.value_or(kDefaultMargin)));
    }
    reports_.write_renderings(report);
    if (report.perf) fmt::print("{}", report::render_terminal(*report.perf, use_colour()));
    fmt::print("the saved run {}\n", report.verdict == perf::Verdict::kInconclusive
                                         ? "was inconclusive"
                                         : perf::verdict_name(report.verdict));
    return Exit::kPassed;
  }

 private:
  std::string results_;
  ReportOptions reports_;
  std::string floors_;
  std::optional<double> margin_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace thinmm::cli
