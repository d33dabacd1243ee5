// wgmma on packed weights. A warpgroup decodes 64 rows into registers, which are the A operand; x is B.
//
//   [ W slot: tiles | records ] --> decode, patch escapes --> A: 64 rows for each warpgroup --+
//   [ x slot: two swizzled halves of [token][64 columns] ] -> B: `width` tokens --------------+--> sums
//
// A stage is 128 columns. pipeline.cuh draws the roles and the rest of shared memory.
#pragma once

#include "sm90/decode.cuh"
#include "sm90/escapes.cuh"
#include "sm90/pipeline.cuh"
#include "sm90/ptx_mma.cuh"

namespace thinmm::sm90 {

template <Config kConfig>
constexpr int kRecordsAt = kConfig.rows() / format::kTileRows * kTileBytes;

template <Config kConfig>
class PackedLoader {
 public:
  THINMM_DEVICE PackedLoader(const Params& p, const Place& place)
      : p_(p), tile_(place.rank * p.tiling.row_tiles + place.first_tile) {}

  THINMM_DEVICE void operator()(u32 to, u32 barrier, int /*part*/) {
    const u32 tiles = p_.tiling.cta_tiles;
    arrive_expecting(barrier, tiles * kPackedTileBytes);
    copy_bulk(to, p_.tiles + tile_, tiles * kTileBytes, barrier, p_.hints.evict);
    copy_bulk(to + kRecordsAt<kConfig>, p_.records + tile_, tiles * kRecordsBytes, barrier, false);
    skip(1);
  }

  THINMM_DEVICE void skip(int stages) { tile_ += stages * kConfig.split * p_.tiling.row_tiles; }

 private:
  const Params& p_;
  u32 tile_;
};

template <Config kConfig>
class PackedSums {
 public:
  // Lane (g, t) takes rows 2g and 2g + 1 of its warp's 16 as the operand's g and g + 8. So it holds that pair, for
  // tokens 2t and 2t + 1 of every eight.
  static constexpr int kSecondToken = 1;
  static constexpr int kBlockTokens = 8;
  static THINMM_DEVICE int token_of(u32 thread) { return static_cast<int>(thread % 4 * 2); }
  static THINMM_DEVICE int pair_of(u32 thread) { return static_cast<int>(thread / 4); }
  static constexpr bool kStaggers = false;

  // Lanes past the CTA's last tile repeat it, and their sums are dropped.
  THINMM_DEVICE PackedSums(const Params& p, const Place& place, const Consumer<kConfig>& consumer)
      : p_(p),
        consumer_(consumer),
        tile_(min(consumer.warp * 2 + consumer.lane / 16, p.tiling.cta_tiles - 1)),
        first_row_(consumer.lane / 4 % 4 * 2) {
#pragma unroll
    for (u32 row = 0; row < 2; ++row) {
      scales_[row] = load_early(p.scales + ((place.first_tile + tile_) * format::kTileRows + first_row_ + row));
    }
  }

  THINMM_DEVICE void multiply() {
    const u32 ring = WRing::data(consumer_.group, 0);
    const auto row_at = [&](u32 row) {
      return kept(ring + tile_ * kTileBytes + format::lane_of(first_row_ + row, consumer_.lane % 4) * 16);
    };
    const u32 rows_at[2] = {row_at(0), row_at(1)};
    const u32 records_at = kept(ring + kRecordsAt<kConfig> + tile_ * kRecordsBytes);
    const u32 key = kept(escape_key(consumer_.lane));
    typename WRing::Walk walk;
#pragma unroll 1
    for (int left = consumer_.stages; left > 0; --left, walk.advance()) {
      wait(WRing::full(consumer_.group, walk.slot), walk.parity);
      const u32 offset = walk.slot * WRing::kSlotBytes;
      const uint4 records = shared<uint4>(records_at + offset);
      LaneWeights rows[2];
      rows[0].load(rows_at[0] + offset);
      rows[1].load(rows_at[1] + offset);
      if constexpr (WRing::kLayout.apart) {
        multiply_in_halves(walk.slot, rows, records, key);
      } else {
        multiply_whole(walk.slot, rows, records, key);
      }
    }
    wgmma_wait<0>();
    pin(sums_);
  }

  [[nodiscard]] THINMM_DEVICE float4 block(int i) const {
    return {sums_[4 * i], sums_[4 * i + 2], sums_[4 * i + 1], sums_[4 * i + 3]};
  }

 private:
  using XRing = Ring<kConfig, Operand::kX>;
  using WRing = Ring<kConfig, Operand::kWeights>;

  // With few tokens the tensor cores finish at once, so the slot is freed without delay.
  THINMM_DEVICE void multiply_whole(u32 slot, const LaneWeights (&rows)[2], uint4 records, u32 key) {
    decode(0, rows, records, key);
    decode(1, rows, records, key);
    pin(operands_[1]);
    start_half(0, XRing::data(consumer_.group, slot));
    continue_half(1, XRing::data(consumer_.group, slot) + XRing::kSlotBytes / 2);
    wgmma_commit();
    wgmma_wait<0>();
    WRing::release_after_reading(WRing::full(consumer_.group, slot));
  }

  // With many, one half is decoded while they work on the other, across stages too.
  THINMM_DEVICE void multiply_in_halves(u32 slot, const LaneWeights (&rows)[2], uint4 records, u32 key) {
#pragma unroll
    for (int half = 0; half < 2; ++half, x_walk_.advance()) {
      wgmma_wait<1>();
      if (x_in_use_[half] != 0) XRing::release(x_in_use_[half]);
      decode(half, rows, records, key);
      x_in_use_[half] = XRing::full(consumer_.group, x_walk_.slot);
      wait(x_in_use_[half], x_walk_.parity);
      start_half(half, XRing::data(consumer_.group, x_walk_.slot));
      wgmma_commit();
      if (half == 0) WRing::release_after_reading(WRing::full(consumer_.group, slot));
    }
  }

  THINMM_DEVICE void decode(int half, const LaneWeights (&rows)[2], uint4 records, u32 key) {
    decode_half(half, rows, scales_, operands_[half]);
    restore_escapes(half, records, key, p_.spill, operands_[half]);
  }

  THINMM_DEVICE void start_half(int half, u32 x) {
    pin(operands_[half]);
    wgmma_begin();
    continue_half(half, x);
  }

  THINMM_DEVICE void continue_half(int half, u32 x) {
#pragma unroll
    for (int step = 0; step < 4; ++step)
      wgmma(sums_, operands_[half] + step * 4, MatrixDescriptor(x).at(step * kStepBytes));
  }

  const Params& p_;
  const Consumer<kConfig>& consumer_;
  u32 tile_;
  u32 first_row_;
  u32 scales_[2] = {};
  typename XRing::Walk x_walk_;
  u32 x_in_use_[2] = {};  // the barrier of the slot that each half's wgmma reads
  u32 operands_[2][kHalfRegisters] = {};
  float sums_[kConfig.width / 2] = {};
};

template <int kWidth, int kAcross, int kAlong, int kSplit, Ending kEnding>
__global__ void __launch_bounds__(kThreads<Kernel::kPacked, kAcross, kAlong>, 1)
    packed_kernel(const __grid_constant__ Params p, const __grid_constant__ CUtensorMap x_map) {
  constexpr Config kConfig{Kernel::kPacked, kWidth, 1, kAcross, kAlong, kSplit};
  Pipeline<kConfig, PackedSums<kConfig>, PackedLoader<kConfig>>(with_ending<kEnding>(p), x_map).run();
}

}  // namespace thinmm::sm90
