#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace thinmm::support {

// As every JSON file is written. A path or a candidate's message need not be UTF-8, and must not cost the results.
inline std::string json_text(const nlohmann::json& document) {
  return document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace thinmm::support
