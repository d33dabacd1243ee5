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

// A CTA's tile of y, which is summed and stored in chunks of four columns.
struct OutputTile {
  std::uint32_t tokens = 0;
  std::uint32_t columns = 0;
  std::uint32_t pitch = 0;        // bytes between the tokens of a plane of partial sums
  std::uint32_t plane_bytes = 0;  // between the planes, one for each group that shares K
  std::uint32_t chunks = 0;
  Divisor chunks_per_token;
  Divisor share;            // chunks that each CTA of the cluster finishes
  std::uint32_t pairs = 0;  // 1 where neighbouring rows are one output's hi and lo
};

// How a call is cut into CTAs and stages, and where things lie in shared memory.
struct Tiling {
  std::uint32_t order = 0;      // row CTAs that are launched before the next tile of tokens
  std::uint32_t cta_tiles = 0;  // tiles of 8 rows
  std::uint32_t call_tiles = 0;
  std::uint32_t across = 1;   // warps or warpgroups that share a stage
  std::uint32_t along = 1;    // such groups in a CTA, which share out K
  std::uint32_t split = 1;    // CTAs in a cluster, which do too
  std::uint32_t steps = 0;    // stages in all of K
  std::uint32_t depth = 0;    // of a ring
  std::uint32_t x_bytes = 0;  // of a stage; the weights follow
  std::uint32_t stage_bytes = 0;
  std::uint32_t slots_at = 0;     // within a stage (stream), or after the ring (packed)
  std::uint32_t barriers_at = 0;  // the inbox's barrier, then the rings'
  std::uint32_t inbox_at = 0;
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
  std::uint32_t warm_ctas = 0;   // that share the pieces out
};

// Ordered by first use: constants come through a cache that is cold at every launch.
struct Params {
  const format::Tile* tiles = nullptr;  // these three start at the call's first tile
  const format::Slots* slots = nullptr;
  const std::uint32_t* scales = nullptr;
  std::uint32_t row_tiles = 0;  // of the whole matrix
  std::uint32_t first_row = 0;  // of the plain terms
  Tiling tiling;
  Hints hints;
  std::uint32_t m = 0;
  const char* x = nullptr;
  std::int64_t x_pitch = 0;  // bytes
  std::uint32_t k = 0;
  OutputTile out;
  std::int32_t rows = 0;
  char* y = nullptr;
  std::int64_t y_pitch = 0;  // bytes
  const char* bias = nullptr;
  std::int32_t skip = 0;      // columns of the first tile that lie before the call's first row
  std::uint16_t f32 = 0;      // y and bias
  std::uint16_t aligned = 0;  // every whole chunk of y can be stored at once
  const format::Slots* spill = nullptr;
};

}  // namespace thinmm::sm90
