// Unpacking on the GPU, at the rate of its memory.
#include <cuda_bf16.h>

#include "cuda/device_packer.hpp"
#include "cuda/launch.cuh"
#include "format/lane.hpp"

namespace thinmm::gpu {
namespace {

constexpr int kChunkValues = sizeof(uint4) / sizeof(std::uint16_t);
constexpr int kRowChunks = format::kTileColumns / kChunkValues;

// One chunk of padding spreads the rows over the banks.
struct alignas(uint4) DecodedTile {
  std::uint16_t values[format::kTileRows][format::kTileColumns + kChunkValues];
};

// Exact: the scale is a power of two, and BF16 multiplication keeps subnormals and the sign of zero.
__device__ void decode_pairs(const format::Tile& tile, std::uint32_t scale, int lane, DecodedTile& decoded) {
  format::Words planes[format::kPlanes];
#pragma unroll
  for (int plane = 0; plane < format::kPlanes; ++plane) planes[plane] = tile.planes[plane][lane];
#pragma unroll
  for (int pair = 0; pair < format::kLaneWeights / 2; ++pair) {
    const std::uint32_t codes = format::code_pair(planes, pair);
    reinterpret_cast<__nv_bfloat162&>(decoded.values[format::row_of(lane)][format::column_of(lane, 2 * pair)]) =
        __hmul2_rn(reinterpret_cast<const __nv_bfloat162&>(codes), reinterpret_cast<const __nv_bfloat162&>(scale));
  }
}

// A warp for each tile. Neighbouring warps go along the rows, so that together they write long runs.
__global__ void unpack_tiles(format::Packed packed, std::int64_t rows, std::int64_t k, std::uint16_t* out,
                             std::int64_t ld) {
  __shared__ DecodedTile decoded_by_warp[kBlockWarps];
  DecodedTile& decoded = decoded_by_warp[threadIdx.y];
  const int lane = lane_index();
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(out) % sizeof(uint4) == 0 && ld % kChunkValues == 0;
  for (std::int64_t item = first_item(); item < packed.row_tiles * packed.k_blocks; item += item_stride()) {
    const format::Corner corner{item / packed.k_blocks * format::kTileRows,
                                item % packed.k_blocks * format::kTileColumns};
    const std::int64_t tile = packed.index(corner.row / format::kTileRows, corner.column / format::kTileColumns);
    const format::Records records = packed.records[tile];
    decode_pairs(packed.tiles[tile], packed.scales[corner.row + format::row_of(lane)], lane, decoded);
    __syncwarp();
    if (lane == 0 && records.word[0] != 0) format::patch_escapes(packed, tile, decoded.values);
    __syncwarp();
#pragma unroll
    for (int chunk = lane; chunk < format::kTileRows * kRowChunks; chunk += format::kLanes) {
      const std::int64_t row = corner.row + chunk / kRowChunks;
      const std::int64_t column = corner.column + chunk % kRowChunks * kChunkValues;
      if (row >= rows) break;
      const std::uint16_t* from = decoded.values[chunk / kRowChunks] + chunk % kRowChunks * kChunkValues;
      std::uint16_t* to = out + row * ld + column;
      if (is_aligned && column + kChunkValues <= k) {
        *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
      } else {
        for (int i = 0; i < kChunkValues && column + i < k; ++i) to[i] = from[i];
      }
    }
    __syncwarp();
  }
}

}  // namespace

void DevicePacker::unpack(const format::Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out,
                          std::int64_t ld) {
  launch_warps(unpack_tiles, packed.row_tiles * packed.k_blocks, stream_, packed, rows, k, out, ld);
}

}  // namespace thinmm::gpu
