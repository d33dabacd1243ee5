// A warp's arithmetic in the stream kernel: x is mma.sync's A operand, and each decoded tile its B.
#pragma once

#include "sm90/parts/decode.cuh"
#include "sm90/parts/ptx_mma.cuh"
#include "sm90/stream/loader.cuh"

namespace thinmm::sm90 {

template <Config kConfig>
class StreamSums {
 public:
  using Thread = StreamThread<kConfig>;

  THINMM_DEVICE StreamSums(const Params& p, const Place& place, const Thread& thread) : p_(p), thread_(thread) {
    const u32* scales = p.scales + ((place.first_tile + thread.first_tile()) * format::kTileRows + thread.lane / 4);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) scales_[tile] = load_early(scales + tile * format::kTileRows);
  }

  // Once the first loads are on their way.
  THINMM_DEVICE void find_operands() {
    const u32 lane = thread_.lane;
    ring_ = kept(thread_.ring);
    tiles_at_ =
        kept(ring_ + kLayout.tiles.at + thread_.first_tile() * kTileBytes + format::lane_of(lane / 4, lane % 4) * 16);
    record_at_ = kept(ring_ + kLayout.records.at + thread_.first_tile() * kRecordsBytes + lane % 4 * 4);
    x_at_ = kept(ring_ + (kNarrow ? Thread::x_offset(lane % 8, lane / 8 % 2 * 2 + lane / 16)
                                  : Thread::x_offset(lane % 16, lane / 16)));
    plane_at_ =
        kept(ring_ + lane / 4 * kLayout.plane_tokens.pitch + (thread_.first_tile() * kTilePairs + lane % 4) * 8);
  }

  THINMM_DEVICE void add_stage(int slot) {
    const u32 stage = slot * kLayout.slots.pitch;
    LaneWeights weights[kTiles];
    u32 escapes[kTiles];
    u32 any_escape = 0;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      escapes[tile] = shared<u32>(record_at_ + stage + tile * kRecordsBytes);
      any_escape |= escapes[tile];
      weights[tile].load(tiles_at_ + stage + tile * kTileBytes);
    }
    const bool has_escapes = __any_sync(kAllLanes, any_escape != 0);
    multiply(slot, weights);
    if (!has_escapes) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if (__any_sync(kAllLanes, escapes[tile] != 0)) add_escapes(sums_[0][tile], ring_ + stage, escapes[tile]);
    }
  }

  // Lane (g, t) holds token g of every eight, for pair t of each tile.
  THINMM_DEVICE void write_plane() const {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int at = 0; at < kConfig.width / 4; at += 2) {
        float2 pair{sums_[0][tile][at], sums_[0][tile][at + 1]};
        const int other = kNarrow ? 2 : at;
        if constexpr (kChains == 2) pair = {pair.x + sums_[1][tile][other], pair.y + sums_[1][tile][other + 1]};
        store_shared(plane_at_ + at * 4 * kLayout.plane_tokens.pitch + tile * kTilePairs * 8, pair);
      }
    }
  }

 private:
  static_assert(kConfig.width == 8 || kConfig.width == 16);
  static constexpr StreamLayout kLayout{kConfig};
  static constexpr int kTiles = kConfig.tiles;
  // Eight tokens fill half of A, so its lower rows take the next 16 columns: one load serves two steps, each of which
  // has an accumulator of its own and uses half of it. A lone accumulator would also make each mma wait for the last.
  static constexpr bool kNarrow = kConfig.width == 8;
  static constexpr int kChains = kNarrow || kTiles == 1 ? 2 : 1;
  static constexpr int kLoads = kNarrow ? 1 : 2;

  // Tokens past the last hold leftovers, which reach no stored output.
  THINMM_DEVICE void multiply(int slot, const LaneWeights (&weights)[kTiles]) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      u32 x[kLoads][4];
#pragma unroll
      for (int step = 0; step < kLoads; ++step) {
        const u32 swizzled = x_at_ ^ (quarter % 2 * 2 + step) * 32;
        load_matrices(x[step], swizzled + slot * kLayout.slots.pitch + quarter / 2 * kLayout.x_halves.pitch);
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          const uint2 pairs = weights[tile].decode(quarter * 2 + step, scales_[tile]);
          mma_16x8x16(sums_[step % kChains][tile], x[step % kLoads], pairs.x, pairs.y);
        }
      }
    }
  }

  // An escaped weight is zero in its tile. Four at a time become the columns of one more small product: lane (g, t)
  // gathers x at escape t's column, and gives that escape's value if it lies in row g.
  THINMM_DEVICE void add_escapes(float (&sums)[4], u32 stage, u32 escape) const {
    const u32 g = thread_.lane / 4;
    const auto add_four = [&](u32 record) {
      const u32 value = !format::is_link(record) && format::escape_row(record) == g ? format::escape_bits(record) : 0;
      const u32 x = stage + Thread::x_offset(g, format::escape_chunk(record)) + format::escape_place(record) * 2;
      mma_16x8x8(sums, shared<std::uint16_t>(x), kNarrow ? 0 : shared<std::uint16_t>(x + 8 * kLineBytes), value);
      return __shfl_sync(kAllLanes, record, format::kRecords - 1);
    };
#pragma unroll 1
    for (u32 last = 0; format::is_link(last = add_four(escape));) {
      escape = __ldg(p_.spill[format::link_group(last)].word + thread_.lane % 4);
    }
  }

  const Params& p_;
  const Thread& thread_;
  u32 ring_ = 0;
  u32 tiles_at_ = 0;  // these four are this lane's addresses in the first slot
  u32 record_at_ = 0;
  u32 x_at_ = 0;
  u32 plane_at_ = 0;
  u32 scales_[kTiles];
  float sums_[kChains][kTiles][4] = {};
};

}  // namespace thinmm::sm90
