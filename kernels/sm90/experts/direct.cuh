// Two kernels for one token or a few, where sorting and the rings' start would be a third of the time. Experts are read
// straight into registers, and many warps in flight keep DRAM busy.
//
//   direct_gate_up   a CTA has 8 columns of one reading's h   its warps share out K              --> h[slot][inner]
//   direct_down      a CTA has 16 columns of one group's y    its warps share out readings and K --> y
//
// The second starts early, and asks L2 for its first weights while the first still runs.
#pragma once

#include "plan/activation.hpp"
#include "sm90/experts/readings.cuh"
#include "sm90/experts/tile_pair.cuh"
#include "sm90/experts/token_values.cuh"

namespace thinmm::sm90::experts {

constexpr u32 kMostDirectWarps = 32;

// A warp's shared memory: each lane's sums, and then its tokens' values.
constexpr u32 kWarpSumsBytes = kWarp * sizeof(float2);
template <class Values>
constexpr u32 kWarpBytes = kWarpSumsBytes + Values::kSharedBytes;

template <class Values>
THINMM_DEVICE u32 memory_of(u32 warp) {
  return shared_base() + warp * kWarpBytes<Values>;
}

// Adds the shares of all lanes and warps in a fixed order. True in one thread for each row and token.
template <class Values>
THINMM_DEVICE bool sum_over_cta(float2& sums) {
  const auto cell = [](u32 warp) { return memory_of<Values>(warp) + threadIdx.x * u32{sizeof(float2)}; };
  shared<float2>(cell(threadIdx.y)) = sums;
  __syncthreads();
  if (threadIdx.y != 0) return false;
  for (u32 warp = 1; warp < blockDim.y; ++warp) {
    const float2 more = shared<float2>(cell(warp));
    sums = {sums.x + more.x, sums.y + more.y};
  }
#pragma unroll
  for (u32 distance = Values::kTokens; distance < 4; distance *= 2) {
    sums.x += __shfl_xor_sync(kAllLanes, sums.x, distance);
    sums.y += __shfl_xor_sync(kAllLanes, sums.y, distance);
  }
  return threadIdx.x % 4 < Values::kTokens;
}

// The grid is [tiles of gate, slots of a group, groups].
template <class Values>
__global__ void __maxnreg__(Values::kRegisters)
    direct_gate_up(const __grid_constant__ Params p, thinmm_activation activation) {
  const Values values(memory_of<Values>(threadIdx.y) + kWarpSumsBytes);
  const u32 row_tile = blockIdx.x;
  const u32 token = threadIdx.x % Values::kTokens;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const TokenGroup<Values::kTokens> group(p, blockIdx.z);
  const Reading reading = group.reading_of(blockIdx.y);
  if (reading.expert >= p.layer.experts) return;
  const u32 slot = reading.slot_of(token);
  const bool takes_part = Values::kTokens == 1 || slot != Reading::kNoSlot;
  const char* const x = p.x + u64{group.first_token() + (takes_part ? token : 0)} * p.x_pitch;

  float2 sums{};
  const u32 k_blocks = p.layer.part(ExpertMatrix::kGate).k_blocks;
#pragma unroll 1
  for (u32 k_block = threadIdx.y; k_block < k_blocks; k_block += blockDim.y) {
    const float2 product =
        TilePair(p.layer, reading.expert, {ExpertMatrix::kGate, row_tile}, {ExpertMatrix::kUp, row_tile}, k_block)
            .times(values, x, takes_part ? p.layer.hidden : 0);
    sums = {sums.x + product.x, sums.y + product.y};
  }
  if (!sum_over_cta<Values>(sums) || !takes_part) return;
  auto* const h = reinterpret_cast<std::uint16_t*>(p.h) + (group.first_slot() + slot) * p.layer.inner;
  h[row_tile * format::kTileRows + format::row_of(threadIdx.x)] =
      rounded_pair(activate(activation, sums.x) * sums.y, 0);
}

// The grid is [pairs of tiles of down, groups]. An item is one stage of one reading. The first kernel lets this one
// start once the routing is there to be read.
template <class Values>
__global__ void __maxnreg__(Values::kRegisters) direct_down(const __grid_constant__ Params p) {
  const Values values(memory_of<Values>(threadIdx.y) + kWarpSumsBytes);
  const format::ExpertPart& down = p.layer.part(ExpertMatrix::kDown);
  const u32 row_tile = 2 * blockIdx.x;
  const u32 next_tile = min(row_tile + 1, down.row_tiles - 1);
  const u32 token = threadIdx.x % Values::kTokens;
  const auto index_of = [&](u32 item) { return __umulhi(2 * item, p.down_stages_inverse); };
  const auto pair_of = [&](u32 item, u32 expert) {
    return TilePair(p.layer, expert, {ExpertMatrix::kDown, row_tile}, {ExpertMatrix::kDown, next_tile},
                    item - index_of(item) * down.k_blocks);
  };
  let_next_kernel_start();
  const TokenGroup<Values::kTokens> group(p, blockIdx.y);
  const Readings<Values::kTokens> readings(p, group);
  const u32 items = readings.count() * down.k_blocks;
  if (threadIdx.x == 0 && threadIdx.y < items) {
    const u32 expert = readings.early(index_of(threadIdx.y)).expert;
    if (expert < p.layer.experts) pair_of(threadIdx.y, expert).prefetch();
  }
  wait_for_previous_kernel();

  float2 sums{};
#pragma unroll 1
  for (u32 item = threadIdx.y; item < items; item += blockDim.y) {
    const Reading reading = readings[index_of(item)];
    if (Values::kTokens == 1 && reading.expert >= p.layer.experts) continue;
    const bool takes_part = Values::kTokens == 1 || reading.slot_of(token) != Reading::kNoSlot;
    const u32 slot = group.first_slot() + (takes_part ? reading.slot_of(token) : 0);
    const float weight = p.weights[slot];
    const float2 product =
        pair_of(item, reading.expert).times(values, p.h + slot * p.layer.inner * 2, takes_part ? p.layer.inner : 0);
    if (takes_part) sums = {fmaf(weight, product.x, sums.x), fmaf(weight, product.y, sums.y)};
  }
  if (!sum_over_cta<Values>(sums) || token * p.top_k >= group.slots()) return;
  auto* const y = reinterpret_cast<std::uint16_t*>(p.y + u64{group.first_token() + token} * p.y_pitch) +
                  format::row_of(threadIdx.x);
  const u32 rounded = rounded_pair(sums.x, sums.y);
  y[row_tile * format::kTileRows] = rounded;
  if (next_tile != row_tile) y[next_tile * format::kTileRows] = rounded >> 16;
}

}  // namespace thinmm::sm90::experts
