// Two kernels for one token or a few, where sorting and the rings' start would be a third of the time. Each slot reads
// its expert, straight into registers, and many warps in flight keep DRAM busy.
//
//   direct_gate_up   a CTA has 8 columns of one slot's h    its warps share out K           --> h[slot][inner]
//   direct_down      a CTA has 16 columns of one token's y  its warps share out slots and K --> y
//
// The second starts early, and asks L2 for its first weights while the first still runs.
#pragma once

#include "format/records.hpp"
#include "plan/activation.hpp"
#include "sm90/experts/params.hpp"
#include "sm90/parts/decode.cuh"
#include "sm90/parts/ptx_mma.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90::experts {

using format::ExpertMatrix;

constexpr u32 kMostDirectWarps = 32;

// One tile of one of an expert's matrices.
struct TileAt {
  ExpertMatrix matrix;
  u32 row_tile;
};

// The products of two tiles with the same 128 values. The tiles are the upper and lower rows of mma's A. Lane (g, t)
// has the values of step g, which are B's column g in that step and zeros in the others; the columns add up to the sum.
class TilePair {
 public:
  THINMM_DEVICE TilePair(const format::PackedExperts& layer, u32 expert, TileAt first, TileAt second, u32 k_block)
      : layer_(layer), expert_(expert), at_{first, second}, k_block_(k_block) {}

  THINMM_DEVICE void prefetch() const {
#pragma unroll
    for (const TileAt& at : at_) {
      const format::Packed matrix = layer_.view(expert_, at.matrix);
      prefetch_bytes(matrix.tiles + index(at), kTileBytes);
      prefetch_line(matrix.records + index(at));
      prefetch_line(matrix.scales + at.row_tile * format::kTileRows);
    }
  }

  // `values` has `count` of them. The four lanes of a row each get a share of its sums.
  [[nodiscard]] THINMM_DEVICE float2 times(const char* values, u32 count) const {
    const u32 lane = threadIdx.x;
    LaneWeights weights[2];
    u32 scales[2];
    u32 first_records[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const format::Packed matrix = layer_.view(expert_, at_[i].matrix);
      weights[i].load(matrix.tiles[index(at_[i])], lane);
      scales[i] = load_early(matrix.scales + (at_[i].row_tile * format::kTileRows + format::row_of(lane)));
      first_records[i] = load_early(matrix.records[index(at_[i])].word);
    }
    const u32 column = k_block_ * format::kTileColumns + lane / 4 * 16 + lane % 4 * 2;
    const auto pair_at = [&](u32 at) { return at < count ? __ldcg(reinterpret_cast<const u32*>(values) + at / 2) : 0; };
    const uint2 own{pair_at(column), pair_at(column + 8)};
    __syncwarp();  // or the compiler saves registers by loading some of this later, in a second trip to DRAM

    float sums[4] = {};
#pragma unroll
    for (u32 step = 0; step < 8; ++step) {
      const uint2 upper = weights[0].decode(step, scales[0]);
      const uint2 lower = weights[1].decode(step, scales[1]);
      const uint2 b = lane / 4 == step ? own : uint2{};
      mma_16x8x16(sums, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
    }
    return {sums[0] + sums[1] + (first_records[0] != 0 ? escapes_times(at_[0], own) : 0),
            sums[2] + sums[3] + (first_records[1] != 0 ? escapes_times(at_[1], own) : 0)};
  }

 private:
  [[nodiscard]] THINMM_DEVICE u32 index(TileAt at) const {
    return k_block_ * layer_.part(at.matrix).row_tiles + at.row_tile;
  }

  // By the whole warp; a row's first lane gets the sum.
  [[nodiscard]] THINMM_DEVICE float escapes_times(TileAt at, uint2 own) const {
    const format::Records& records = layer_.view(expert_, at.matrix).records[index(at)];
    const bool spills = format::is_link(records.word[format::kRecords - 1]);
    float sum = 0;
    format::for_each_escape(records, spills ? *layer_.spill_pointer(expert_, at.matrix) : nullptr, [&](u32 record) {
      const u32 chunk = format::escape_chunk(record);
      const u32 place = format::escape_place(record);
      const u32 pair = __shfl_sync(kAllLanes, chunk % 2 == 0 ? own.x : own.y, chunk / 2 * 4 + place / 2);
      if (threadIdx.x != format::lane_of(format::escape_row(record), 0)) return;
      sum = fmaf(format::to_float(format::escape_bits(record)), format::to_float(pair >> place % 2 * 16), sum);
    });
    return sum;
  }

  const format::PackedExperts& layer_;
  u32 expert_;
  TileAt at_[2];
  u32 k_block_;
};

// Adds the shares of all lanes and warps in a fixed order. Each lane of the first warp gets the sums of its row.
THINMM_DEVICE float2 sum_over_cta(float2 share) {
  __shared__ float2 shares[kMostDirectWarps][kWarp];
  shares[threadIdx.y][threadIdx.x] = share;
  __syncthreads();
  if (threadIdx.y != 0) return {};
  for (u32 warp = 1; warp < blockDim.y; ++warp) {
    share.x += shares[warp][threadIdx.x].x;
    share.y += shares[warp][threadIdx.x].y;
  }
#pragma unroll
  for (const int distance : {1, 2}) {
    share.x += __shfl_xor_sync(kAllLanes, share.x, distance);
    share.y += __shfl_xor_sync(kAllLanes, share.y, distance);
  }
  return share;
}

THINMM_DEVICE bool stores_its_row() { return threadIdx.y == 0 && threadIdx.x % 4 == 0; }

// The grid is [tiles of gate, top_k, tokens].
__global__ void __maxnreg__(56) direct_gate_up(const __grid_constant__ Params p, thinmm_activation activation) {
  const u32 row_tile = blockIdx.x;
  const u32 slot = blockIdx.z * p.top_k + blockIdx.y;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const u32 expert = __ldcg(p.ids + slot);
  if (expert >= p.layer.experts) return;
  float2 sums{};
  const u32 k_blocks = p.layer.part(ExpertMatrix::kGate).k_blocks;
#pragma unroll 1
  for (u32 k_block = threadIdx.y; k_block < k_blocks; k_block += blockDim.y) {
    const float2 product =
        TilePair(p.layer, expert, {ExpertMatrix::kGate, row_tile}, {ExpertMatrix::kUp, row_tile}, k_block)
            .times(p.x + u64{blockIdx.z} * p.x_pitch, p.layer.hidden);
    sums = {sums.x + product.x, sums.y + product.y};
  }
  const auto [gate, up] = sum_over_cta(sums);
  if (!stores_its_row()) return;
  reinterpret_cast<std::uint16_t*>(
      p.h)[slot * p.layer.inner + row_tile * format::kTileRows + format::row_of(threadIdx.x)] =
      rounded_pair(activate(activation, gate) * up, 0);
}

// The grid is [pairs of tiles of down, tokens], and every warp has an item. The first kernel lets it start once the
// routing is there to be read.
__global__ void __maxnreg__(56) direct_down(const __grid_constant__ Params p) {
  const format::ExpertPart& down = p.layer.part(ExpertMatrix::kDown);
  const u32 row_tile = 2 * blockIdx.x;
  const u32 next_tile = min(row_tile + 1, down.row_tiles - 1);
  const u32 items = p.top_k * down.k_blocks;
  const auto slot_of = [&](u32 item) { return blockIdx.y * p.top_k + item / down.k_blocks; };
  const auto pair_of = [&](u32 item, u32 expert) {
    return TilePair(p.layer, expert, {ExpertMatrix::kDown, row_tile}, {ExpertMatrix::kDown, next_tile},
                    item % down.k_blocks);
  };
  let_next_kernel_start();
  if (threadIdx.x == 0) {
    const u32 expert = __ldcg(p.ids + slot_of(threadIdx.y));
    if (expert < p.layer.experts) pair_of(threadIdx.y, expert).prefetch();
  }
  wait_for_previous_kernel();

  float2 sums{};
#pragma unroll 1
  for (u32 item = threadIdx.y; item < items; item += blockDim.y) {
    const u32 slot = slot_of(item);
    const u32 expert = p.ids[slot];
    if (expert >= p.layer.experts) continue;
    const float weight = p.weights[slot];
    const float2 product =
        pair_of(item, expert).times(p.h + slot * p.layer.inner * sizeof(std::uint16_t), p.layer.inner);
    sums = {fmaf(weight, product.x, sums.x), fmaf(weight, product.y, sums.y)};
  }
  sums = sum_over_cta(sums);
  if (!stores_its_row()) return;
  auto* const y = reinterpret_cast<std::uint16_t*>(p.y + u64{blockIdx.y} * p.y_pitch) + format::row_of(threadIdx.x);
  const u32 rounded = rounded_pair(sums.x, sums.y);
  y[row_tile * format::kTileRows] = rounded;
  if (next_tile != row_tile) y[next_tile * format::kTileRows] = rounded >> 16;
}

}  // namespace thinmm::sm90::experts
