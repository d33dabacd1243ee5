// The kernel for few tokens. Weights are mma.sync's B operand, so a CTA can own any multiple of 8 rows and most shapes
// fill the card without splitting K between CTAs.
//
// A warp owns kTiles tiles of 8 rows. `across` warps side by side form a group, which shares one stage of x. `along`
// groups, times the `split` CTAs of a cluster, take the k-blocks in turn.
#pragma once

#include <type_traits>

#include "sm90/epilogue.cuh"
#include "sm90/ptx_mma.cuh"
#include "sm90/stream_feed.cuh"

namespace thinmm::sm90 {

template <int kTokens, int kTiles>
class StreamSums {
 public:
  using Ring = StreamRing<kTokens, kTiles>;

  explicit THINMM_DEVICE StreamSums(const Ring& ring) : ring_(ring) {
    const u32* scales =
        ring.p.scales + ((ring.place.first_tile + ring.warp * kTiles) * format::kTileRows + ring.lane / 4);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) scales_[tile] = load_early(scales + tile * format::kTileRows);
  }

  THINMM_DEVICE void add_stage(u32 stage) {
    const u32 escape =
        ring_.lane < kTiles * format::kSlots ? shared<u32>(stage + ring_.slots_offset() + ring_.lane * 4) : 0;
    multiply_tiles(stage);
    const u32 used_slots = __ballot_sync(kAllLanes, escape != 0);
    if (used_slots == 0) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if ((used_slots >> tile * format::kSlots & 1) == 0) continue;
      add_escapes(sums_[0][tile], stage, __shfl_sync(kAllLanes, escape, tile * 4 + ring_.lane % 4));
    }
  }

  // Lane (g, t) holds token g of every eight, for rows 2t and 2t + 1 of each tile.
  THINMM_DEVICE void stage() const {
    const u32 row = ring_.warp * kTiles * format::kTileRows + ring_.lane % 4 * 2;
#pragma unroll
    for (int eight = 0; eight < kTokens / 8; ++eight) {
      stage_token<kTiles>(ring_.p, ring_.group, eight * 8 + ring_.lane / 4, row, [&](int i) {
        const float first = sums_[0][i / 2][eight / 2][eight % 2 * 2 + i % 2];
        return kChains == 1 ? first : first + sums_[kChains - 1][i / 2][eight / 2][eight % 2 * 2 + i % 2];
      });
    }
  }

 private:
  static constexpr int kBlocks = (kTokens + 15) / 16;
  // A lone accumulator would make every mma wait for the one before.
  static constexpr int kChains = kTiles * kBlocks == 1 ? 2 : 1;

  // The A operands for two steps of 16 columns. Tokens past the last hold leftovers, which reach no stored output.
  THINMM_DEVICE void load_x(u32 x, int quarter, u32 (&operands)[2][kBlocks][4]) const {
    if constexpr (kTokens == 8) {
      u32 chunks[4];
      load_matrices(chunks, x + Ring::x_offset(ring_.lane % 8, quarter * 4 + ring_.lane / 8));
#pragma unroll
      for (int i = 0; i < 8; ++i) operands[i / 4][0][i % 4] = i % 2 == 0 ? chunks[i / 2] : 0;
    } else {
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const u32 chunk = quarter * 4 + i / kBlocks * 2 + ring_.lane / 16;
        load_matrices(operands[i / kBlocks][i % kBlocks],
                      x + Ring::x_offset(i % kBlocks * 16 + ring_.lane % 16, chunk));
      }
    }
  }

  THINMM_DEVICE void multiply_tiles(u32 stage) {
    LaneWeights weights[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile)
      weights[tile].load(stage + ring_.tiles_offset() + tile * kTileBytes, ring_.lane);
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      u32 x[2][kBlocks][4];
      load_x(stage, quarter, x);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        u32 pairs[4];
        weights[tile].decode(quarter, scales_[tile], pairs);
#pragma unroll
        for (int i = 0; i < 2 * kBlocks; ++i) {
          const int step = i / kBlocks;
          mma_16x8x16(sums_[step % kChains][tile][i % kBlocks], x[step][i % kBlocks], pairs[step * 2],
                      pairs[step * 2 + 1]);
        }
      }
    }
  }

  // An escaped weight is zero in its tile. Four at a time become the columns of one more small product: lane (g, t)
  // gathers x at escape t's column, and gives that escape's value if it lies in row g.
  THINMM_DEVICE void add_escapes(float (&sums)[kBlocks][4], u32 x, u32 escape) const {
    const u32 g = ring_.lane / 4;
    const u32* more = nullptr;
    while (true) {
      const u32 column = format::escape_column(escape);
      const u32 value = !format::is_link(escape) && format::escape_row(escape) == g ? format::escape_bits(escape) : 0;
      const u32 address = x + Ring::x_offset(g, column / 8) + column % 8 * 2;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const u32 upper = kTokens == 8 ? 0 : shared<std::uint16_t>(address + (block * 16 + 8) * 128);
        mma_16x8x8(sums[block], shared<std::uint16_t>(address + block * 16 * 128), upper, value);
      }
      const u32 last = __shfl_sync(kAllLanes, escape, format::kSlots - 1);
      if (format::is_link(last)) {
        more = ring_.p.spill[format::link_group(last)].word + ring_.lane % 4;
      } else if (more == nullptr || last == 0) {
        return;
      }
      escape = __ldg(more);
      more += format::kSlots;
    }
  }

  const Ring& ring_;
  u32 scales_[kTiles] = {};
  float sums_[kChains][kTiles][kBlocks][4] = {};
};

template <int kTokens, int kTiles, bool kBulk>
using StreamFeed = std::conditional_t<kBulk, BulkFeed<kTokens, kTiles>, AsyncFeed<kTokens, kTiles>>;

template <int kTokens, int kTiles, bool kBulk>
__global__ void __launch_bounds__(dispatch::kMaxThreads<dispatch::Kernel::kStream, kTokens, kTiles>, 1)
    stream_kernel(const __grid_constant__ Params p,
                  const __grid_constant__ typename StreamFeed<kTokens, kTiles, kBulk>::XMap x_map) {
  const Place place(p, blockIdx.y, blockIdx.z);
  const StreamRing<kTokens, kTiles> ring{p, place};
  const StreamFeed<kTokens, kTiles, kBulk> feed(ring, x_map);
  const u32 steps = p.tiling.steps;
  const u32 stride = ring.stride();

  // Whatever needs only the weights comes before the wait for the previous kernel.
  u32 next = ring.first_step();
  if (next < steps) feed.load_weights(next, 0);
  StreamSums<kTokens, kTiles> sums(ring);
  Lookahead lookahead(stride, steps);
  const auto look_ahead = [&](u32 loaded, u32 count) {
    if (count == 0 || ring.warp != 0) return;
    lookahead.cover(loaded, count, [&](u32 step) {
      if (!elect_one()) return;
      prefetch_bulk(p.tiles + ring.cta_tile(step), p.tiling.cta_tiles * kTileBytes, p.weights_policy);
    });
  };
  look_ahead(next, p.hints.early);
  wait_for_previous_kernel();
  if (p.hints.overlap == kOverlapEarly) let_next_kernel_start();

#pragma unroll 1
  for (u32 slot = 0; slot < p.tiling.depth; ++slot, next += stride) {
    if (next < steps) {
      if (slot != 0) feed.load_weights(next, slot);
      feed.load_x(next, slot);
    }
    feed.end_stage();
  }
  const u32 warp = ring.group * p.tiling.across + ring.warp;
  if ((p.hints.warm & kWarmX) != 0 && warp == 0 && elect_one()) warm_x(p, place);
  look_ahead(next - stride, p.hints.ahead);
  open_inbox(p, place, warp == 0 && ring.lane == 0);
  Epilogue epilogue(p, place, warp * dispatch::kWarp + ring.lane);
  feed.ready();

#pragma unroll 1
  for (u32 step = ring.first_step(), slot = 0, parity = 0; step < steps; step += stride, next += stride) {
    feed.acquire(slot, parity);
    sums.add_stage(ring.stage(slot));
    if (next < steps) {
      feed.release();
      feed.load_weights(next, slot);
      feed.load_x(next, slot);
      look_ahead(next, p.hints.ahead);
    } else if (p.hints.overlap == kOverlapLate) {
      let_next_kernel_start();
    }
    feed.end_stage();
    if (++slot == p.tiling.depth) {
      slot = 0;
      parity ^= 1;
    }
  }

  ring.sync();  // the group's ring becomes its plane of sums
  sums.stage();
  epilogue.finish(p.tiling.across * p.tiling.along * dispatch::kWarp, 0);
}

}  // namespace thinmm::sm90
