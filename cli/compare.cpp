#include <fmt/core.h>

#include "cli/report/render.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"

namespace thinmm::cli {
namespace {

class CompareCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("BEFORE", "FILE", before_, "Results saved with --json");
    arguments.text("AFTER", "FILE", after_, "Later results");
  }

  Exit run() override {
    const report::Report before = report::read_report(before_);
    fmt::print("{}", report::render_comparison(before, report::read_report(after_), use_colour()));
    return Exit::kPassed;
  }

 private:
  std::string before_;
  std::string after_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace thinmm::cli
