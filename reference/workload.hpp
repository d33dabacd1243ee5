// A model's layers and the token counts at which they are scored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/expert_layer.hpp"
#include "reference/tensor_source.hpp"

namespace thinmm::reference {

// Limits on what a user may ask for, checked before anything is allocated.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 20U;   // n or k
inline constexpr std::int64_t kMaxWeights = std::int64_t{1} << 32U;  // n * k
inline constexpr std::int64_t kMaxTokens = std::int64_t{1} << 16U;   // m
inline constexpr std::int64_t kMaxRepeats = 1024;                    // count or depth
inline constexpr std::int64_t kMaxTopK = 1024;
inline constexpr std::size_t kMaxLayers = 1024;
inline constexpr std::size_t kMaxLoads = 4096;

enum class Dtype : std::uint8_t { kBf16, kF32 };

constexpr std::string_view dtype_name(Dtype dtype) { return dtype == Dtype::kF32 ? "f32" : "bf16"; }

// Calls of up to `up_to_m` tokens use only the first `rows` rows of W.
struct Slice {
  std::int64_t rows = 0;
  std::int64_t up_to_m = 0;

  bool operator==(const Slice&) const = default;
};

struct Layer {
  std::string name;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Dtype dtype = Dtype::kBf16;
  std::int64_t count = 1;  // how often it runs in one block of the model
  std::optional<Slice> slice;
  std::vector<TensorSource> sources;    // a checkpoint's matrices in this role; empty where W is generated
  std::optional<Experts> experts;       // unset for a projection
  Routing routing = Routing::kUniform;  // of the experts' timed calls

  [[nodiscard]] std::int64_t rows_at(std::int64_t m) const { return slice && m <= slice->up_to_m ? slice->rows : n; }
  bool operator==(const Layer&) const = default;
};

struct Workload {
  std::string name;
  std::vector<std::int64_t> loads;
  std::int64_t depth = 1;  // blocks in a decode step
  std::vector<Layer> layers;

  [[nodiscard]] std::vector<Layer> projections() const;
  [[nodiscard]] std::vector<Layer> expert_layers() const;
  bool operator==(const Workload&) const = default;
};

// A built-in workload's name, or the path of a TOML file.
Workload load_workload(const std::string& name_or_path);

std::vector<std::string> builtin_workload_names();

// The workload of `--shape NxK[:f32]` arguments, with the default workload's loads. A layer is named as its shape.
Workload workload_of_shapes(const std::vector<std::string>& shapes);

// `--m 1,8,30-34`, sorted and without repeats. May include 0.
std::vector<std::int64_t> parse_token_counts(std::string_view list);

}  // namespace thinmm::reference
