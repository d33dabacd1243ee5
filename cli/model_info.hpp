// What serving with the flag would pack and save.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "reference/model/part.hpp"

namespace thinmm::cli {

// Each prints, and returns the same for --json.
nlohmann::json show_model(const reference::model::Model& model);
nlohmann::json show_serving_memory(const std::vector<reference::model::Part>& parts);

}  // namespace thinmm::cli
