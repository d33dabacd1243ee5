#include <fmt/core.h>

#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"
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
    arguments.number("--margin", 0, 0.3, margin_, "For the score; loads get 1.5 and shapes 3 times it");
  }

  Exit run() override {
    const report::Report report = report::read_report(results_);
    read_ = true;
    reports_.write(report);
    if (!floors_.empty()) {
      support::write_file_whole(floors_, perf::derive_floors(report.perf.value_or(perf::Result{}), *margin_));
    }
    if (report.perf) fmt::print("{}", report::render_terminal(*report.perf, use_colour()));
    for (const report::Fact& fact : verdict_facts(report)) say("{}: {}\n", fact.name, fact.value);
    say("the saved run {}{}\n", report.verdict == perf::Verdict::kInconclusive ? "was " : "", verdict_text(report));
    return Exit::kPassed;
  }

  void abandon(const std::string& why) override {
    if (!read_) reports_.withdraw("report", why);
  }

 private:
  std::string results_;
  ReportOptions reports_;
  std::string floors_;
  std::optional<double> margin_ = 0.04;
  bool read_ = false;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace thinmm::cli
