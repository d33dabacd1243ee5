// The direct route's arithmetic: two tiles go from DRAM to a warp's registers, and are multiplied by a few tokens.
#pragma once

#include <array>

#include "format/records.hpp"
#include "sm90/experts/params.hpp"
#include "sm90/parts/decode.cuh"
#include "sm90/parts/ptx_mma.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90::experts {

using format::ExpertMatrix;

// One tile of one of an expert's matrices.
struct TileAt {
  ExpertMatrix matrix;
  u32 row_tile;
};

// By a lane's own token: its share of the sums for its row of each tile.
template <class Values>
using LaneSums = std::array<float2, Values::kOwn>;

// The tiles are the upper and lower rows of mma's A.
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

  // `row_of` gives the `count` values of each of the lane's tokens, or null if it takes no part.
  template <class Values, class RowOf>
  [[nodiscard]] THINMM_DEVICE LaneSums<Values> times(Values values, RowOf row_of, u32 count) const {
    const u32 lane = threadIdx.x;
    LaneWeights weights[2];
    u32 scales[2];
    u32 first_records[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const format::Packed matrix = layer_.view(expert_, at_[i].matrix);
      weights[i].load(matrix.tiles[index(at_[i])], lane);
      // Not by load_early(), which ptxas moves before the loop over K and waits for there: a second trip to DRAM.
      scales[i] = matrix.scales[(at_[i].row_tile * format::kTileRows) + format::row_of(lane)];
      first_records[i] = load_early(matrix.records[index(at_[i])].word);
    }
    values.fetch(row_of, count, k_block_);

    float sums[4] = {};
#pragma unroll
    for (u32 step = 0; step < 8; ++step) {
      const uint2 b = values.operand(step);
      const uint2 upper = weights[0].decode(step, scales[0]);
      const uint2 lower = weights[1].decode(step, scales[1]);
      mma_16x8x16(sums, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
    }
    LaneSums<Values> shares;
#pragma unroll
    for (u32 own = 0; own < Values::kOwn; ++own) {
      shares[own] = {Values::share(sums, own) + (first_records[0] != 0 ? escapes_times(at_[0], values, own) : 0),
                     Values::share(sums + 2, own) + (first_records[1] != 0 ? escapes_times(at_[1], values, own) : 0)};
    }
    return shares;
  }

 private:
  [[nodiscard]] THINMM_DEVICE u32 index(TileAt at) const {
    return k_block_ * layer_.part(at.matrix).row_tiles + at.row_tile;
  }

  template <class Values>
  [[nodiscard]] THINMM_DEVICE float escapes_times(TileAt at, const Values& values, u32 own) const {
    const format::Records& records = layer_.view(expert_, at.matrix).records[index(at)];
    const bool spills = format::is_link(records.word[format::kRecords - 1]);
    float sum = 0;
    format::for_each_escape(records, spills ? *layer_.spill_pointer(expert_, at.matrix) : nullptr, [&](u32 record) {
      const float value = values.value(format::escape_column(record), own);
      if (format::escape_row(record) != format::row_of(threadIdx.x)) return;
      sum = fmaf(format::to_float(format::escape_bits(record)), value, sum);
    });
    return sum;
  }

  const format::PackedExperts& layer_;
  u32 expert_;
  TileAt at_[2];
  u32 k_block_;
};

}  // namespace thinmm::sm90::experts
