// Each is defined in the file of its name.
#pragma once

#include <memory>

#include "cli/command.hpp"
#include "cli/stage.hpp"

namespace thinmm::cli {

std::unique_ptr<Stage> make_check_stage();
std::unique_ptr<Stage> make_perf_stage(bool alone);
// Alone it runs for longer by default than as part of the gate, and takes more options.
std::unique_ptr<Stage> make_fuzz_stage(bool alone);

std::unique_ptr<Command> make_compare_command();
std::unique_ptr<Command> make_info_command();
std::unique_ptr<Command> make_replay_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_tune_command();

}  // namespace thinmm::cli
