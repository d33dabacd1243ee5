// The grouped route's first kernel: a counting sort of the slots by expert.
//
// Every CTA counts all the slots, so none waits for another, and then places those of its own experts. The order within
// an expert depends on timing, but a token's sums do not depend on its place in a tile.
#pragma once

#include <thinmm/experts.h>

#include <cub/block/block_scan.cuh>

#include "sm90/experts/params.hpp"
#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90::experts {

constexpr int kSortThreads = THINMM_MAX_EXPERTS;

// The number of CTAs is a power of two.
__global__ void __launch_bounds__(kSortThreads) sort_slots(const __grid_constant__ Params p) {
  using Scan = cub::BlockScan<uint2, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan;
  __shared__ u32 cursors[kSortThreads];
  const u32 expert = threadIdx.x;
  let_next_kernel_start();
  cursors[expert] = 0;
  __syncthreads();
  wait_for_previous_kernel();

#pragma unroll 8
  for (u32 slot = threadIdx.x; slot < p.slots; slot += kSortThreads) {
    if (const u32 id = p.ids[slot]; id < p.layer.experts) atomicAdd(&cursors[id], 1);
  }
  __syncthreads();

  const u32 tokens = cursors[expert];
  const u32 tiles = ceil_div(tokens, p.tile_tokens);
  uint2 before;
  Scan(scan).ExclusiveScan({tokens, tiles}, before, uint2{},
                           [](uint2 a, uint2 b) { return uint2{a.x + b.x, a.y + b.y}; });
  const auto [first_position, first_tile] = before;
  cursors[expert] = first_position;
  if (blockIdx.x == 0) {
    for (u32 tile = first_tile; tile < first_tile + tiles; ++tile) {
      p.shares[tile] = {expert, first_tile, first_position, tokens};
      p.finished[tile] = 0;
    }
    if (expert == kSortThreads - 1) *p.counters = {.next_claim = 0, .token_tiles = first_tile + tiles};
  }
  __syncthreads();

  constexpr int kAtOnce = 8;  // loads in flight; the compiler would not move them past the stores
  for (u32 first = threadIdx.x; first < p.slots; first += kAtOnce * kSortThreads) {
    u32 ids[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) ids[i] = p.ids[min(first + i * kSortThreads, p.slots - 1)];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 slot = first + i * kSortThreads;
      if (slot >= p.slots || (ids[i] & (gridDim.x - 1)) != blockIdx.x) continue;
      const u32 position = ids[i] < p.layer.experts ? atomicAdd(&cursors[ids[i]], 1) : kNoPosition;
      p.position_of[slot] = position;
      if (position != kNoPosition) p.token_at[position] = slot / p.top_k;
    }
  }
}

}  // namespace thinmm::sm90::experts
