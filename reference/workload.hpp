// A model's projections and the token counts at which they are scored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace thinmm::reference {

enum class Dtype : std::uint8_t { kBf16, kF32 };

// Calls of up to `up_to_m` tokens use only the first `rows` rows of W.
struct Slice {
  std::int64_t rows = 0;
  std::int64_t up_to_m = 0;
};

struct Layer {
  std::string name;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Dtype dtype = Dtype::kBf16;
  std::int64_t count = 1;  // how often it runs in one layer of the model
  std::optional<Slice> slice;

  [[nodiscard]] std::int64_t rows_at(std::int64_t m) const { return slice && m <= slice->up_to_m ? slice->rows : n; }
};

struct Workload {
  std::string name;
  std::vector<std::int64_t> loads;
  std::int64_t depth = 1;  // model layers in a decode step
  std::vector<Layer> layers;
};

// A built-in workload's name, or the path of a TOML file.
Workload load_workload(const std::string& name_or_path);

}  // namespace thinmm::reference
