// Where a layer's experts lie. Each matrix is packed alone, and they follow one another at fixed distances:
//
//   | gate 0 | up 0 | down 0 | gate 1 | ... | a pointer to each matrix's spill list |
//
// Kernels find a spill list through its pointer, so new weights can get a longer one under a captured graph.
#pragma once

#include "format/layout.hpp"

namespace thinmm::format {

enum class ExpertMatrix : std::uint8_t { kGate, kUp, kDown };
constexpr int kExpertMatrices = 3;

// One matrix's arrays, in bytes from its expert's start.
struct ExpertPart {
  std::uint32_t row_tiles = 0;
  std::uint32_t k_blocks = 0;
  std::uint64_t tiles_at = 0;
  std::uint64_t records_at = 0;
  std::uint64_t scales_at = 0;
};

struct PackedExperts {
  char* memory = nullptr;
  std::uint64_t expert_bytes = 0;
  std::uint32_t experts = 0;
  std::uint32_t hidden = 0;
  std::uint32_t inner = 0;
  ExpertPart parts[kExpertMatrices] = {};

  // Without memory.
  static PackedExperts of(std::uint32_t experts, std::uint32_t hidden, std::uint32_t inner) {
    constexpr std::uint64_t kLineBytes = 128;
    PackedExperts layer{.experts = experts, .hidden = hidden, .inner = inner};
    for (int index = 0; index < kExpertMatrices; ++index) {
      const auto matrix = static_cast<ExpertMatrix>(index);
      const Layout layout = Layout::of(layer.rows(matrix), layer.columns(matrix));
      const std::uint64_t records_at = layer.expert_bytes + layout.tiles() * sizeof(Tile);
      layer.parts[index] = {static_cast<std::uint32_t>(layout.row_tiles), static_cast<std::uint32_t>(layout.k_blocks),
                            layer.expert_bytes, records_at, records_at + layout.tiles() * sizeof(Records)};
      layer.expert_bytes += round_up<std::uint64_t>(layout.bytes(), kLineBytes);
    }
    return layer;
  }

  [[nodiscard]] std::uint32_t rows(ExpertMatrix matrix) const { return matrix == ExpertMatrix::kDown ? hidden : inner; }
  [[nodiscard]] std::uint32_t columns(ExpertMatrix matrix) const { return hidden + inner - rows(matrix); }
  [[nodiscard]] std::size_t bytes() const { return experts * (expert_bytes + kExpertMatrices * sizeof(Records*)); }

  [[nodiscard]] THINMM_HOST_DEVICE const ExpertPart& part(ExpertMatrix matrix) const {
    return parts[static_cast<int>(matrix)];
  }

  [[nodiscard]] THINMM_HOST_DEVICE Records** spill_pointer(std::uint32_t expert, ExpertMatrix matrix) const {
    return reinterpret_cast<Records**>(memory + experts * expert_bytes) +
           (expert * kExpertMatrices + static_cast<int>(matrix));
  }

  // Without its spill list.
  [[nodiscard]] THINMM_HOST_DEVICE Packed view(std::uint32_t expert, ExpertMatrix matrix) const {
    char* const start = memory + expert * expert_bytes;
    const ExpertPart& at = part(matrix);
    return {.tiles = reinterpret_cast<Tile*>(start + at.tiles_at),
            .records = reinterpret_cast<Records*>(start + at.records_at),
            .scales = reinterpret_cast<std::uint32_t*>(start + at.scales_at),
            .row_tiles = at.row_tiles,
            .k_blocks = at.k_blocks};
  }
};

}  // namespace thinmm::format
