// Where everything lies in a packed matrix, for host and device alike. docs/format.md describes the format.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define THINMM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define THINMM_HOST_DEVICE inline
#endif

namespace thinmm {

template <class T>
THINMM_HOST_DEVICE constexpr T ceil_div(T value, T unit) {
  return (value + unit - 1) / unit;
}

template <class T>
THINMM_HOST_DEVICE constexpr T round_up(T value, T unit) {
  return ceil_div(value, unit) * unit;
}

}  // namespace thinmm

namespace thinmm::format {

constexpr int kTileRows = 8;
constexpr int kTileColumns = 128;
constexpr int kLanes = 32;
constexpr int kLaneWeights = kTileRows * kTileColumns / kLanes;
constexpr int kPlanes = 3;  // two of low bytes and one of nibbles, each 16 bytes a lane
constexpr int kRecords = 4;

struct alignas(16) Words {
  std::uint32_t word[4];
};

struct Tile {
  Words planes[kPlanes][kLanes];
};

// A tile's escapes, or four more of them in the spill list.
using Records = Words;

// A lane's weights lie in the order of an mma fragment, so decoded registers go to the tensor core as they are.
// Rows 2 and 3 swap places, as do 6 and 7, so that both neighbouring rows and rows two apart fall in different banks.
THINMM_HOST_DEVICE constexpr int row_of(int lane) { return lane / 4 ^ lane / 8 % 2; }
THINMM_HOST_DEVICE constexpr std::uint32_t lane_of(std::uint32_t row, std::uint32_t quad_lane) {
  return (row ^ row / 2 % 2) * 4 + quad_lane;
}
THINMM_HOST_DEVICE constexpr int column_of(int lane, int index) { return index / 2 * 8 + lane % 4 * 2 + index % 2; }

// A view of a packed matrix. Tiles are ordered by k-block first, so any run of rows is contiguous.
struct Packed {
  Tile* tiles = nullptr;
  Records* records = nullptr;
  std::uint32_t* scales = nullptr;  // a row's power of two, as two equal BF16 values
  Records* spill = nullptr;
  std::int64_t row_tiles = 0;
  std::int64_t k_blocks = 0;

  [[nodiscard]] THINMM_HOST_DEVICE std::int64_t index(std::int64_t row_tile, std::int64_t k_block) const {
    return k_block * row_tiles + row_tile;
  }
};

// The sizes of the four arrays, which share one allocation.
struct Layout {
  std::int64_t row_tiles = 0;
  std::int64_t k_blocks = 0;
  std::int64_t spill_groups = 0;

  static Layout of(std::int64_t rows, std::int64_t k) {
    return {ceil_div<std::int64_t>(rows, kTileRows), ceil_div<std::int64_t>(k, kTileColumns), 0};
  }

  [[nodiscard]] std::int64_t tiles() const { return row_tiles * k_blocks; }
  [[nodiscard]] std::size_t scale_bytes() const { return row_tiles * kTileRows * sizeof(std::uint32_t); }
  [[nodiscard]] std::size_t bytes() const {
    return tiles() * (sizeof(Tile) + sizeof(Records)) + scale_bytes() + spill_groups * sizeof(Records);
  }

  [[nodiscard]] Packed view(void* memory) const {
    auto* first_tile = static_cast<Tile*>(memory);
    auto* records = reinterpret_cast<Records*>(first_tile + tiles());
    auto* scales = reinterpret_cast<std::uint32_t*>(records + tiles());
    return {first_tile, records, scales, reinterpret_cast<Records*>(scales + row_tiles * kTileRows),
            row_tiles,  k_blocks};
  }
};

}  // namespace thinmm::format
