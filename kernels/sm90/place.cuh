// A CTA's place in the call, and the prefetches that depend on nothing else.
#pragma once

#include "sm90/params.hpp"
#include "sm90/ptx_memory.cuh"

namespace thinmm::sm90 {

constexpr u32 kWarmX = 1;
constexpr u32 kWarmY = 2;
constexpr u32 kOverlapLate = 1;
constexpr u32 kOverlapEarly = 2;

struct Place {
  u32 rank;  // in the cluster
  u32 row_cta;
  u32 first_tile;
  int tiles;  // none in the clusters that round the grid up
  u32 first_token;

  explicit THINMM_DEVICE Place(const Params& p)
      : rank(cluster_rank()),
        row_cta(blockIdx.z * p.tiling.order + cluster_index()),
        first_tile(row_cta * p.tiling.cta_tiles),
        tiles(min(static_cast<int>(p.tiling.call_tiles - first_tile), static_cast<int>(p.tiling.cta_tiles))),
        first_token(blockIdx.y * p.out.tokens) {}

  [[nodiscard]] THINMM_DEVICE u32 tokens(const Params& p) const { return min(p.out.tokens, p.m - first_token); }
  [[nodiscard]] THINMM_DEVICE int first_column(const Params& p) const {
    return static_cast<int>(row_cta * p.out.columns) - p.skip;
  }
};

// All CTAs want the same stage of x at the same time, so without this each stage waits for DRAM. L2 is coherent:
// prefetching what the previous kernel has yet to write is harmless. One thread of each CTA calls it.
THINMM_DEVICE void warm_l2(const Params& p, const Place& place) {
  const Hints& hints = p.hints;
  if ((hints.warm & kWarmX) != 0) {
    const u32 row_bytes = p.k / 8 * 16;
    const u32 pieces = place.tokens(p) << hints.warm_shift;
#pragma unroll 1
    for (u32 piece = place.row_cta * p.tiling.split + place.rank; piece < pieces; piece += hints.warm_ctas) {
      const u32 token = piece >> hints.warm_shift;
      const u32 offset = (piece - (token << hints.warm_shift)) * hints.warm_bytes;
      if (offset >= row_bytes) continue;
      prefetch_bulk(p.x + (place.first_token + token) * p.x_pitch + offset, min(hints.warm_bytes, row_bytes - offset),
                    cache_policy(false));
    }
  }
  const u32 offset = max(place.first_column(p), 0) * (p.f32 != 0 ? 4 : 2);
  if (p.bias != nullptr) prefetch_line(p.bias + offset);
  if ((hints.warm & kWarmY) != 0) prefetch_line(p.y + place.first_token * p.y_pitch + offset);
}

// Asks L2 for a ring's weights ahead of the ring, so that DRAM stays busy without more shared memory.
class Lookahead {
 public:
  THINMM_DEVICE Lookahead(u32 stride, u32 end) : stride_(stride), end_(end) {}

  // Calls prefetch(step) for those of the `count` steps after `loaded` that it has not asked for yet.
  template <class Prefetch>
  THINMM_DEVICE void cover(u32 loaded, u32 count, Prefetch prefetch) {
    const u32 end = min(loaded + (count + 1) * stride_, end_);
#pragma unroll 1
    for (next_ = max(next_, loaded + stride_); next_ < end; next_ += stride_) prefetch(next_);
  }

 private:
  u32 stride_;
  u32 end_;
  u32 next_ = 0;
};

}  // namespace thinmm::sm90
