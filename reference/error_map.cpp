#include "reference/error_map.hpp"

#include "support/json_fields.hpp"

namespace thinmm::reference {

void to_json(nlohmann::json& json, const ErrorMap& value) { THINMM_WRITE_FIELDS(m, n, rows, cols, cells) }

void from_json(const nlohmann::json& json, ErrorMap& map) {
  map = {json.at("m"), json.at("n"), json.at("rows"), json.at("cols"), {}};
  for (const nlohmann::json& cell : json.at("cells"))
    map.cells.push_back(cell.is_null() ? INFINITY : cell.get<double>());
  const std::int64_t cells = std::ssize(map.cells);
  if (map.rows < 0 || map.cols < 0 || map.rows > cells || map.cols > cells || map.rows * map.cols != cells) {
    throw std::invalid_argument("an error_map does not have rows times cols cells");
  }
}

}  // namespace thinmm::reference
