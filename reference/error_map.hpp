#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <vector>

namespace thinmm::reference {

// Where in y[m, n] the errors lie: the worst error / bound in each cell of a row-major grid of at most 64 x 128.
// Ratios stop at kMaxRatio, which also stands for a non-finite or inexact element.
struct ErrorMap {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<double> cells;
};

inline constexpr double kMaxRatio = 1e9;

// Files of results hold this.
void to_json(nlohmann::json& json, const ErrorMap& value);
void from_json(const nlohmann::json& json, ErrorMap& map);

}  // namespace thinmm::reference
