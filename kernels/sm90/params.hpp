// The Hopper kernels' arguments. The host works out all that it can, so that a kernel's first load is a few
// instructions from its entry although no shape is compiled in.
#pragma once

#include <cstdint>

#include "format/layout.hpp"

namespace thinmm::sm90 {

// Division by multiplication, exact while dividend * divisor < 2^31.
struct Divisor {
  std::uint32_t value = 1;
  std::uint32_t inverse = 0;

  static Divisor of(std::uint32_t value) { return {value, ceil_div(1U << 31, value)}; }
};

// How a call is cut into CTAs and stages, and where things lie in shared memory.
struct Tiling {
  // In tiles of 8 rows. A CTA that would hang over the matrix's end starts at last_start instead, so every CTA is full.
  std::uint32_t first_tile = 0;
  std::uint32_t cta_tiles = 0;
  std::uint32_t last_start = 0;
  std::uint32_t across = 1;        // warps or warpgroups that share a stage
  std::uint32_t along = 1;         // such groups in a CTA, which share out K
  std::uint32_t split = 1;         // CTAs in a cluster, which do too
  std::uint32_t steps = 0;         // stages in all of K
  std::uint32_t stride = 0;        // from one of a group's stages to its next,
  std::uint32_t stride_tiles = 0;  // and the same in tiles
  std::uint32_t warp_tokens = 0;   // of x that one warp copies with cp.async
  std::uint32_t w_load_bytes = 0;  // of a stage, by bulk copy
  std::uint32_t x_load_bytes = 0;
  std::uint32_t depth = 0;    // of a ring
  std::uint32_t x_bytes = 0;  // of a stage; the weights follow
  std::uint32_t stage_bytes = 0;
  std::uint32_t plane_bytes = 0;  // between the groups' planes of partial sums, and the stream kernel's rings
  std::uint32_t slots_at = 0;     // within a stage (stream), or after the ring (packed)
  std::uint32_t barriers_at = 0;  // the inbox's barrier, then the rings'
  std::uint32_t inbox_at = 0;
  std::uint32_t turns = 0;  // wgmma: pairs of barriers in use
  Divisor group_warps;
  std::uint32_t row_ctas = 0;
  std::uint32_t order = 0;  // row CTAs that are launched before the next tile of tokens
  Divisor token_ctas;
};

// A CTA's tile of y. A thread sums and stores a chunk of four columns, for every `token_stride`-th token.
struct OutputTile {
  std::uint32_t tokens = 0;
  std::uint32_t pairs = 0;  // 1 where neighbouring rows are one output's hi and lo
  std::uint32_t pitch = 0;  // bytes between the tokens of a plane
  std::uint32_t token_stride = 0;
  Divisor chunks;  // of a token
  Divisor share;   // tokens that each CTA of the cluster finishes
};

// What the kernel tells the memory system; none of it changes a result. See dispatch::Route.
struct Hints {
  std::uint32_t evict = 0;
  std::uint32_t early = 0;
  std::uint32_t ahead = 0;
  std::uint32_t overlap = 0;
  std::uint32_t warm = 0;
  std::uint32_t warm_shift = 0;  // a token is warmed in 2^warm_shift pieces
  std::uint32_t warm_bytes = 0;  // of a piece
};

// Ordered by first use: constants come through a cache that is cold at every launch.
struct Params {
  const format::Tile* tiles = nullptr;

  const format::Slots* slots = nullptr;
  std::uint32_t row_tiles = 0;  // of the whole matrix
  Tiling tiling;
  std::uint32_t m = 0;
  const std::uint32_t* scales = nullptr;
  const char* x = nullptr;
  std::int64_t x_pitch = 0;  // bytes
  std::uint32_t k = 0;
  std::uint32_t first_row = 0;  // of the plain terms
  Hints hints;
  OutputTile out;
  char* y = nullptr;
  std::int64_t y_pitch = 0;  // bytes
  const char* bias = nullptr;
  std::int32_t rows = 0;
  std::int32_t skip = 0;      // outputs that lie before the call's first, counted from tile 0
  std::uint32_t f32 = 0;      // y and bias
  std::uint32_t aligned = 0;  // every whole chunk of y can be stored at once
  const format::Slots* spill = nullptr;
};

}  // namespace thinmm::sm90
