// A CTA's place in the call, and the prefetches that depend on nothing else.
#pragma once

#include "sm90/params.hpp"
#include "sm90/ptx_memory.cuh"

namespace thinmm::sm90 {

constexpr u32 kWarmX = 1;
constexpr u32 kWarmY = 2;

constexpr u32 kOverlapEarly = 2;

THINMM_DEVICE u32 divide(u32 value, Divisor by) { return __umulhi(value * 2, by.inverse); }

struct Place {
  u32 rank;  // in the cluster
  u32 row_cta;
  u32 first_tile;
  u32 first_token;

  THINMM_DEVICE Place(const Params& p, u32 row_index, u32 token_index)
      : rank(blockIdx.x),
        row_cta(row_index),
        first_tile(min(own_first_tile(p), p.tiling.last_start)),
        first_token(token_index * p.out.tokens) {}

  // Runs of `order` row CTAs take turns with the tiles of tokens, which decides who shares a GPC and a wave.
  static THINMM_DEVICE Place interleaved(const Params& p) {
    const u32 run = divide(blockIdx.z, p.tiling.token_ctas);
    return {p, run * p.tiling.order + blockIdx.y, blockIdx.z - run * p.tiling.token_ctas.value};
  }

  [[nodiscard]] THINMM_DEVICE u32 own_first_tile(const Params& p) const {
    return p.tiling.first_tile + row_cta * p.tiling.cta_tiles;
  }
  [[nodiscard]] THINMM_DEVICE u32 tokens(const Params& p) const { return min(p.out.tokens, p.m - first_token); }
  // The last clusters of an interleaved grid only round it up.
  [[nodiscard]] THINMM_DEVICE bool has_rows(const Params& p) const { return row_cta < p.tiling.row_ctas; }
};

THINMM_DEVICE int column_of_tile(const Params& p, u32 tile) {
  return static_cast<int>(tile * format::kTileRows >> p.out.pairs) - p.skip;
}

// Only the weights may be read before this, and nothing written.
THINMM_DEVICE void follow_previous_kernel(const Params& p) {
  if (p.hints.overlap != 0) wait_for_previous_kernel();
  if (p.hints.overlap == kOverlapEarly) let_next_kernel_start();
}

// All CTAs want the same stage of x at the same time, so without this each stage waits for DRAM. L2 is coherent:
// prefetching what the previous kernel has yet to write is harmless. One warp of each CTA calls it.
THINMM_DEVICE void warm_x(const Params& p, const Place& place) {
  const Hints& hints = p.hints;
  if ((hints.warm & kWarmX) == 0 || !elect_one()) return;
  const u32 row_bytes = p.k / 8 * 16;
  const u32 pieces = place.tokens(p) << hints.warm_shift;
  const u32 ctas = p.tiling.row_ctas * p.tiling.split;
#pragma unroll 1
  for (u32 piece = place.row_cta * p.tiling.split + place.rank; piece < pieces; piece += ctas) {
    const u32 token = piece >> hints.warm_shift;
    const u32 offset = (piece - (token << hints.warm_shift)) * hints.warm_bytes;
    if (offset >= row_bytes) continue;
    prefetch_bulk(p.x + (place.first_token + token) * p.x_pitch + offset, min(hints.warm_bytes, row_bytes - offset));
  }
}

}  // namespace thinmm::sm90
