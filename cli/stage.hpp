// A stage of the gate. Each also runs alone, as the subcommand of its name.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/run_options.hpp"

namespace thinmm::cli {

class Stage {
 public:
  virtual ~Stage() = default;

  // The key of its section in the results.
  [[nodiscard]] virtual std::string name() const = 0;
  // Its own options, whose names no other stage may use.
  virtual void declare(Arguments& arguments) = 0;
  // Whether --level, --deadline and --failures mean anything to it.
  [[nodiscard]] virtual bool runs_cases() const { return true; }
  // Called before any stage runs or the device is chosen: the place to read files and refuse bad input.
  virtual void read_inputs(const RunOptions& /*options*/) {}
  // An option that the user gave and that presumes a GPU, such as "--floors"; otherwise empty.
  [[nodiscard]] virtual std::string gpu_option() const { return {}; }
  // Prints its progress and findings, fills its section, and gives kPassed, kFailed or kInconclusive.
  virtual Exit run(const RunOptions& options, nlohmann::json& section) = 0;
};

// Takes the common options, runs the stages in order until one fails, and writes the results.
std::unique_ptr<Command> make_staged_command(std::string name, std::vector<std::unique_ptr<Stage>> stages);

}  // namespace thinmm::cli
