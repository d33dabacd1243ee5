// A warp's arithmetic in the stream kernel: x is mma.sync's A operand, and each decoded tile its B.
#pragma once

#include "sm90/epilogue.cuh"
#include "sm90/ptx_mma.cuh"
#include "sm90/stream_feed.cuh"

namespace thinmm::sm90 {

// Feed gives the layout of x in a stage.
template <int kTokens, int kTiles, class Feed>
class StreamSums {
 public:
  THINMM_DEVICE StreamSums(const Params& p, const Place& place, const StreamThread& thread)
      : p_(p), lane_(kept(thread.lane)) {
    const u32 first_tile = thread.warp * kTiles;
    const u32* scales = p.scales + ((place.first_tile + first_tile) * format::kTileRows + thread.lane / 4);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) scales_[tile] = load_early(scales + tile * format::kTileRows);
    tiles_at_ = kept(Feed::kXBytes + first_tile * kTileBytes + thread.lane * 16);
    slot_at_ = kept(p.tiling.slots_at + first_tile * kSlotsBytes + min(thread.lane, kTiles * format::kSlots - 1) * 4);
    x_at_ = kept(kTokens == 8 ? Feed::x_offset(thread.lane % 8, thread.lane / 8 % 2 * 2 + thread.lane / 16)
                              : Feed::x_offset(thread.lane % 16, thread.lane / 16));
  }

  THINMM_DEVICE void add_stage(u32 stage) {
    const u32 escape = shared<u32>(stage + slot_at_);
    const u32 used_slots = __ballot_sync(kAllLanes, escape != 0);
    multiply_tiles(stage);
    if (used_slots == 0) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if ((used_slots >> tile * format::kSlots & 1) == 0) continue;
      add_escapes(sums_[0][tile], stage, __shfl_sync(kAllLanes, escape, tile * format::kSlots + lane_ % 4));
    }
  }

  // Lane (g, t) holds token g of every eight, for rows 2t and 2t + 1 of each tile.
  THINMM_DEVICE void stage(const StreamThread& thread) const {
    const u32 row = thread.warp * kTiles * format::kTileRows + lane_ % 4 * 2;
#pragma unroll
    for (int eight = 0; eight < kTokens / 8; ++eight) {
      stage_token<kTiles>(p_, thread.group, eight * 8 + lane_ / 4, row, [&](int i) {
        const int at = eight % 2 * 2 + i % 2;
        const float first = sums_[0][i / 2][eight / 2][at];
        return kChains == 1 ? first : first + sums_[kChains - 1][i / 2][eight / 2][kTokens == 8 ? at + 2 : at];
      });
    }
  }

 private:
  static constexpr int kBlocks = (kTokens + 15) / 16;
  // Eight tokens fill half of A, so its lower rows take the next 16 columns: one load serves two steps, each of which
  // has an accumulator of its own and uses half of it. A lone accumulator would also make each mma wait for the last.
  static constexpr int kChains = kTokens == 8 || kTiles * kBlocks == 1 ? 2 : 1;
  static constexpr int kLoadSteps = kTokens == 8 ? 1 : 2;

  // Tokens past the last hold leftovers, which reach no stored output.
  THINMM_DEVICE void multiply_tiles(u32 stage) {
    LaneWeights weights[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) weights[tile].load(stage + tiles_at_ + tile * kTileBytes);
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      u32 x[kLoadSteps][kBlocks][4];
#pragma unroll
      for (int i = 0; i < kLoadSteps * kBlocks; ++i) {
        const int step = i / kBlocks;
        load_matrices(x[step][i % kBlocks], stage + Feed::x_moved(x_at_, i % kBlocks * 2, quarter * 4 + step * 2));
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        u32 pairs[4];
        weights[tile].decode(quarter, scales_[tile], pairs);
#pragma unroll
        for (int i = 0; i < 2 * kBlocks; ++i) {
          const int step = i / kBlocks;
          mma_16x8x16(sums_[step % kChains][tile][i % kBlocks], x[step % kLoadSteps][i % kBlocks], pairs[step * 2],
                      pairs[step * 2 + 1]);
        }
      }
    }
  }

  // An escaped weight is zero in its tile. Four at a time become the columns of one more small product: lane (g, t)
  // gathers x at escape t's column, and gives that escape's value if it lies in row g.
  THINMM_DEVICE void add_escapes(float (&sums)[kBlocks][4], u32 stage, u32 escape) const {
    const u32 g = lane_ / 4;
    const u32* more = nullptr;
    while (true) {
      const u32 column = format::escape_column(escape);
      const u32 value = !format::is_link(escape) && format::escape_row(escape) == g ? format::escape_bits(escape) : 0;
      const u32 address = stage + Feed::x_offset(g, column / 8) + column % 8 * 2;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const auto x = [&](int eight) { return shared<std::uint16_t>(address + Feed::x_moved(0, eight, 0)); };
        mma_16x8x8(sums[block], x(block * 2), kTokens == 8 ? 0 : x(block * 2 + 1), value);
      }
      const u32 last = __shfl_sync(kAllLanes, escape, format::kSlots - 1);
      if (format::is_link(last)) {
        more = p_.spill[format::link_group(last)].word + lane_ % 4;
      } else if (__all_sync(kAllLanes, more == nullptr) || last == 0) {
        return;
      }
      escape = __ldg(more);
      more += format::kSlots;
    }
  }

  const Params& p_;
  u32 lane_;
  u32 tiles_at_;  // these three are this lane's offsets in a stage
  u32 slot_at_;
  u32 x_at_;
  u32 scales_[kTiles];
  float sums_[kChains][kTiles][kBlocks][4] = {};
};

}  // namespace thinmm::sm90
