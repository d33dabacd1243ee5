// Two kernels for one token or a few, where sorting and the rings' start would be a third of the time. Experts are read
// straight into registers, and many warps in flight keep DRAM busy.
//
//   direct_gate_up   a CTA has 8 columns of one reading's h   its warps share out K              --> h[slot][inner]
//   direct_down      a CTA has 16 columns of one group's y    its warps share out readings and K --> y
//
// The second starts early, and asks L2 for its first weights while the first still runs.
#pragma once

#include <algorithm>

#include "plan/activation.hpp"
#include "sm90/experts/readings.cuh"
#include "sm90/experts/tile_pair.cuh"
#include "sm90/experts/token_values.cuh"

namespace thinmm::sm90::experts {

constexpr u32 kMostDirectWarps = 32;

// A warp's shared memory holds its tokens' values, and at the end each lane's sums.
template <class Values>
constexpr u32 kWarpBytes = std::max<u32>(Values::kSharedBytes, kWarp * sizeof(LaneSums<Values>));

template <class Values>
THINMM_DEVICE u32 memory_of(u32 warp) {
  return shared_base() + warp * kWarpBytes<Values>;
}

// Adds the shares of all lanes and warps in a fixed order. Calls `store` in one thread for each row and token.
// It takes a warp for each of a lane's tokens.
template <class Values, class Store>
THINMM_DEVICE void sum_over_cta(const LaneSums<Values>& shares, Store store) {
  const auto cell = [](u32 warp, u32 own) -> float2& {
    return shared<float2>(memory_of<Values>(warp) + (own * kWarp + threadIdx.x) * u32{sizeof(float2)});
  };
  __syncwarp();
#pragma unroll
  for (u32 own = 0; own < Values::kOwn; ++own) cell(threadIdx.y, own) = shares[own];
  __syncthreads();
  const u32 own = threadIdx.y;
  if (own >= Values::kOwn) return;
  float2 sums{};
  for (u32 warp = 0; warp < blockDim.y; ++warp) {
    const float2 more = cell(warp, own);
    sums = {sums.x + more.x, sums.y + more.y};
  }
#pragma unroll
  for (u32 distance = Values::kLanes; distance < 4; distance *= 2) {
    sums.x += __shfl_xor_sync(kAllLanes, sums.x, distance);
    sums.y += __shfl_xor_sync(kAllLanes, sums.y, distance);
  }
  if (threadIdx.x % 4 < Values::kLanes) store(own, sums);
}

// The grid is [tiles of gate, slots of a group, groups].
template <class Values>
__global__ void __maxnreg__(Values::kRegisters)
    direct_gate_up(const __grid_constant__ Params p, thinmm_activation activation) {
  const Values values(memory_of<Values>(threadIdx.y));
  const u32 row_tile = blockIdx.x;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const TokenGroup<Values> group(p, blockIdx.z);
  const Reading<Values> reading = group.reading_of(blockIdx.y);
  if (reading.expert >= p.layer.experts) return;
  const auto x_of = [&](u32 own) {
    return reading.serves(own) ? p.x + u64{group.first_token() + Values::token(own)} * p.x_pitch : nullptr;
  };

  LaneSums<Values> sums{};
  const u32 k_blocks = p.layer.part(ExpertMatrix::kGate).k_blocks;
#pragma unroll 1
  for (u32 k_block = threadIdx.y; k_block < k_blocks; k_block += blockDim.y) {
    const LaneSums<Values> products =
        TilePair(p.layer, reading.expert, {ExpertMatrix::kGate, row_tile}, {ExpertMatrix::kUp, row_tile}, k_block)
            .times(values, x_of, p.layer.hidden);
#pragma unroll
    for (u32 own = 0; own < Values::kOwn; ++own)
      sums[own] = {sums[own].x + products[own].x, sums[own].y + products[own].y};
  }
  sum_over_cta<Values>(sums, [&](u32 own, float2 gate_and_up) {
    if (!reading.serves(own)) return;
    auto* const h = reinterpret_cast<std::uint16_t*>(p.h) + (group.first_slot() + reading.slot_of(own)) * p.layer.inner;
    h[row_tile * format::kTileRows + format::row_of(threadIdx.x)] =
        rounded_pair(activate(activation, gate_and_up.x) * gate_and_up.y, 0);
  });
}

// The grid is [pairs of tiles of down, groups]. An item is one stage of one reading. The first kernel lets this one
// start once the routing is there to be read.
template <class Values>
__global__ void __maxnreg__(Values::kRegisters) direct_down(const __grid_constant__ Params p) {
  const Values values(memory_of<Values>(threadIdx.y));
  const format::ExpertPart& down = p.layer.part(ExpertMatrix::kDown);
  const u32 row_tile = 2 * blockIdx.x;
  const u32 next_tile = min(row_tile + 1, down.row_tiles - 1);
  const auto index_of = [&](u32 item) { return __umulhi(2 * item, p.down_stages_inverse); };
  const auto pair_of = [&](u32 item, u32 expert) {
    return TilePair(p.layer, expert, {ExpertMatrix::kDown, row_tile}, {ExpertMatrix::kDown, next_tile},
                    item - index_of(item) * down.k_blocks);
  };
  let_next_kernel_start();
  const TokenGroup<Values> group(p, blockIdx.y);
  // The first slots are nearly always the first readings, and are known sooner.
  if (threadIdx.x == 0 && index_of(threadIdx.y) < group.slots()) {
    const u32 expert = group.load_id(index_of(threadIdx.y));
    if (expert < p.layer.experts) pair_of(threadIdx.y, expert).prefetch();
  }
  const Readings<Values> readings(p, group);
  const u32 items = readings.count() * down.k_blocks;
  wait_for_previous_kernel();

  LaneSums<Values> sums{};
#pragma unroll 1
  for (u32 item = threadIdx.y; item < items; item += blockDim.y) {
    const Reading<Values> reading = readings[index_of(item)];
    if (Values::kTokens == 1 && reading.expert >= p.layer.experts) continue;
    const auto slot_of = [&](u32 own) { return group.first_slot() + (reading.serves(own) ? reading.slot_of(own) : 0); };
    const auto h_of = [&](u32 own) { return reading.serves(own) ? p.h + slot_of(own) * p.layer.inner * 2 : nullptr; };
    float weights[Values::kOwn];
#pragma unroll
    for (u32 own = 0; own < Values::kOwn; ++own) weights[own] = p.weights[slot_of(own)];
    const LaneSums<Values> products = pair_of(item, reading.expert).times(values, h_of, p.layer.inner);
#pragma unroll
    for (u32 own = 0; own < Values::kOwn; ++own) {
      if (!reading.serves(own)) continue;
      sums[own] = {fmaf(weights[own], products[own].x, sums[own].x), fmaf(weights[own], products[own].y, sums[own].y)};
    }
  }
  sum_over_cta<Values>(sums, [&](u32 own, float2 rows) {
    if (Values::token(own) * p.top_k >= group.slots()) return;
    auto* const y = reinterpret_cast<std::uint16_t*>(p.y + u64{group.first_token() + Values::token(own)} * p.y_pitch) +
                    format::row_of(threadIdx.x);
    const u32 rounded = rounded_pair(rows.x, rows.y);
    y[row_tile * format::kTileRows] = rounded;
    if (next_tile != row_tile) y[next_tile * format::kTileRows] = rounded >> 16;
  });
}

}  // namespace thinmm::sm90::experts
