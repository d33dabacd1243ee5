// A stage of the gate. Each also runs alone, as the subcommand of its name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/report/results.hpp"
#include "cli/run_options.hpp"

namespace thinmm::cli {

class Stage {
 public:
  virtual ~Stage() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  // Its own options, whose names no other stage may use.
  virtual void declare(Arguments& arguments) = 0;
  // Whether --level and --failures mean anything to it.
  [[nodiscard]] virtual bool runs_cases() const { return true; }
  // Called before any stage runs or the device is chosen: the place to read files and refuse bad input.
  virtual void read_inputs(const RunOptions& /*options*/) {}
  // An option that the user gave and that presumes a GPU, such as "--floors"; otherwise empty.
  [[nodiscard]] virtual std::string gpu_option() const { return {}; }
  // Called before any stage runs, once the device is chosen: the place to refuse what that device cannot do.
  virtual void prepare(const RunOptions& /*options*/) {}
  // Whether the user wants every stage to run, even after a failure.
  [[nodiscard]] virtual bool keeps_going() const { return false; }
  // Prints its progress and findings, fills its section of the report, and adds what it did not cover.
  virtual report::Verdict run(const RunOptions& options, report::Report& report) = 0;
};

// Takes the common options, runs the stages in order until one fails, and writes the results.
std::unique_ptr<Command> make_staged_command(std::string name, std::vector<std::unique_ptr<Stage>> stages);

}  // namespace thinmm::cli
