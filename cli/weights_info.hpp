// The part of `thinmm info` that --weights adds.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/run_options.hpp"

namespace thinmm::cli {

// Packs every matrix of the checkpoint, also those that the workload leaves out, and prints a line for each.
// Ends on what a server would save. Gives the keys "weights" and "memory".
nlohmann::json show_weights(const RunOptions& options);

}  // namespace thinmm::cli
