#include "reference/model/serving.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reference/matrix.hpp"
#include "thinmm/experts.h"

namespace thinmm::reference::model {
namespace {

constexpr std::int64_t kLeastBytes = std::int64_t{1} << 20U;
constexpr std::int64_t kWorkspaceBytes = std::int64_t{8} << 20U;

// As docs/format.md gives them.
constexpr std::int64_t kTileRows = 8;
constexpr std::int64_t kTileColumns = 128;
constexpr std::int64_t kTileBytes = 1536;
constexpr std::int64_t kRecordsBytes = 16;
constexpr std::int64_t kScaleBytes = 4;
constexpr std::int64_t kMostEscapesInTile = 2;

std::int64_t pieces(std::int64_t size, std::int64_t piece) { return (size + piece - 1) / piece; }

std::int64_t tiles_of(std::int64_t n, std::int64_t k) { return pieces(n, kTileRows) * pieces(k, kTileColumns); }

std::int64_t bytes_without_spill(std::int64_t n, std::int64_t k) {
  return (tiles_of(n, k) * (kTileBytes + kRecordsBytes)) + (pieces(n, kTileRows) * kTileRows * kScaleBytes);
}

std::int64_t plain_bytes_of(const Layer& layer) {
  return (layer.experts ? stored_rows(*layer.experts) : layer.n) * layer.k * size_of(layer.dtype);
}

// Trained weights hardly spill: a matrix's spare room holds them, and the experts' lists are left out.
std::int64_t packed_bytes_of(const Layer& layer) {
  if (!layer.experts) return bytes_without_spill(layer.n, layer.k) + (tiles_of(layer.n, layer.k) / 3 * kRecordsBytes);
  const std::int64_t inner = layer.experts->inner;
  return layer.experts->count * ((2 * bytes_without_spill(inner, layer.k)) + bytes_without_spill(layer.k, inner));
}

std::string why_left_for_size(const Layer& layer) {
  if (layer.dtype != Dtype::kBf16) return "not BF16";
  if (const std::optional<Experts>& experts = layer.experts) {
    if (experts->count > THINMM_MAX_EXPERTS) return fmt::format("more than {} experts", THINMM_MAX_EXPERTS);
    if (experts->inner % 8 != 0 || layer.k % 8 != 0 || std::max(experts->inner, layer.k) > THINMM_MAX_EXPERT_EXTENT)
      return fmt::format("an expert's sizes must be multiples of 8 up to {}", THINMM_MAX_EXPERT_EXTENT);
  }
  if (plain_bytes_of(layer) < kLeastBytes) return "under 1 MiB, too small to gain";
  return packed_bytes_of(layer) < plain_bytes_of(layer) ? "" : "padded to whole tiles, it would be no smaller";
}

std::vector<Layer> layers_in_step(const Model& model, bool packed) {
  std::vector<Layer> layers;
  for (const Part& part : model.parts) {
    if (part.in_step && part.why_left.empty() == packed) layers.push_back(part.layer);
  }
  return layers;
}

}  // namespace

void apply_rules(std::vector<Part>& parts) {
  for (Part& part : parts) {
    if (part.why_left.empty()) part.why_left = why_left_for_size(part.layer);
  }
  const Memory memory = memory_of(parts);
  if (memory.packed_matrices == 0 || memory.packed.before - memory.packed.after > kWorkspaceBytes) return;
  for (Part& part : parts) {
    if (part.why_left.empty()) part.why_left = "the workspace would outweigh the saving";
  }
}

bool has_too_many_escapes(const Layer& matrix, std::int64_t escapes) {
  return escapes > kMostEscapesInTile * tiles_of(matrix.n, matrix.k);
}

Bytes bytes_of(const Part& part) {
  const std::int64_t count = part.tied ? 0 : part.layer.count;
  const std::int64_t before = count * plain_bytes_of(part.layer);
  return {before, part.why_left.empty() ? count * packed_bytes_of(part.layer) : before};
}

Memory memory_of(const std::vector<Part>& parts) {
  const auto add = [](Bytes& sum, const Bytes& more) { sum = {sum.before + more.before, sum.after + more.after}; };
  Memory memory;
  for (const Part& part : parts) {
    add(memory.whole, bytes_of(part));
    if (!part.why_left.empty()) continue;
    add(memory.packed, bytes_of(part));
    (part.layer.experts ? memory.packed_expert_layers : memory.packed_matrices) += part.layer.count;
  }
  return memory;
}

Workload workload_of(const Model& model) {
  return {.name = model.ranks == 1 ? model.name : fmt::format("{}-tp{}", model.name, model.ranks),
          .loads = {1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 512},
          .layers = layers_in_step(model, true)};
}

std::vector<Layer> left_in_step(const Model& model) { return layers_in_step(model, false); }

}  // namespace thinmm::reference::model
