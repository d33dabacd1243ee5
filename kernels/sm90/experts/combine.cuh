// The grouped route's last kernel: each token's parts, weighted and added in the order of its slots.
#pragma once

#include "sm90/experts/params.hpp"
#include "sm90/parts/decode.cuh"

namespace thinmm::sm90::experts {

constexpr int kCombineThreads = 128;
constexpr int kChunkColumns = sizeof(uint4) / sizeof(std::uint16_t);
constexpr int kCombineLoads = 8;  // in flight

// The fewer the slots, the more of their parts at once.
template <int kSlots>
THINMM_DEVICE void add_parts(const Params& p, const u32 (&positions)[kSlots], const float (&weights)[kSlots],
                             u32 first_part, u32 chunk, float (&sums)[kChunkColumns]) {
  const u32 chunks = p.layer.hidden / kChunkColumns;
  const auto exists = [&](int i) {
    return positions[i % kSlots] != kNoPosition && first_part + i / kSlots < p.down.split;
  };
  uint4 values[kCombineLoads];
#pragma unroll
  for (int i = 0; i < kCombineLoads; ++i) {
    const u64 row = (first_part + i / kSlots) * p.slots + positions[i % kSlots];
    values[i] = exists(i) ? __ldcg(reinterpret_cast<const uint4*>(p.parts) + (row * chunks + chunk)) : uint4{};
  }
#pragma unroll
  for (int i = 0; i < kCombineLoads; ++i) {
    const float weight = exists(i) ? weights[i % kSlots] : 0;
    const u32 pairs[] = {values[i].x, values[i].y, values[i].z, values[i].w};
#pragma unroll
    for (int column = 0; column < kChunkColumns; ++column) {
      sums[column] = fmaf(weight, format::to_float(pairs[column / 2] >> column % 2 * 16), sums[column]);
    }
  }
}

// A thread has one chunk of one token, and takes `kAtOnce` of its slots at a time.
template <int kAtOnce>
__global__ void __launch_bounds__(kCombineThreads, 8) combine_slots(const __grid_constant__ Params p) {
  const u32 token = blockIdx.x;
  const u32 chunk = blockIdx.y * kCombineThreads + threadIdx.x;
  if (chunk >= p.layer.hidden / kChunkColumns) return;
  let_next_kernel_start();

  float sums[kChunkColumns] = {};
  for (u32 first = 0; first < p.top_k; first += kAtOnce) {
    // The products' kernel lets this one start once the sort has ended, so these need not wait.
    u32 positions[kAtOnce];
    float weights[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 slot = token * p.top_k + first + i;
      positions[i] = first + i < p.top_k ? __ldcg(p.position_of + slot) : kNoPosition;
      weights[i] = first + i < p.top_k ? __ldcg(p.weights + slot) : 0;
    }
    wait_for_previous_kernel();
    for (u32 part = 0; part < p.down.split; part += kCombineLoads / kAtOnce) {
      add_parts(p, positions, weights, part, chunk, sums);
    }
  }
  reinterpret_cast<uint4*>(p.y + u64{token} * p.y_pitch)[chunk] = {
      rounded_pair(sums[0], sums[1]), rounded_pair(sums[2], sums[3]), rounded_pair(sums[4], sums[5]),
      rounded_pair(sums[6], sums[7])};
}

}  // namespace thinmm::sm90::experts
