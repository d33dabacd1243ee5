#include <fmt/core.h>

#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "perf/report/report.hpp"

namespace thinmm::cli {
namespace {

class CompareCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("BEFORE", "FILE", before_, "Results saved with --json");
    arguments.text("AFTER", "FILE", after_, "Later results");
  }

  Exit run() override {
    const perf::Report before = perf::read_report(before_);
    fmt::print("{}", perf::render_comparison(before, perf::read_report(after_), use_colour()));
    return Exit::kPassed;
  }

 private:
  std::string before_;
  std::string after_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace thinmm::cli
