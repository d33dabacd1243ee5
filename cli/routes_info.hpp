#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/run_options.hpp"

namespace thinmm::cli {

// Prints, and returns, the route of each layer at each M of --m, or else from 1 to 4096.
nlohmann::json show_routes(const RunOptions& options);

}  // namespace thinmm::cli
