// wgmma on packed weights. A warpgroup decodes 64 rows into registers, which are the A operand; x is B.
//
//   [ W slot: tiles | records ] --> decode, patch escapes --> A: 64 rows for each warpgroup --+
//   [ x slot: two swizzled halves of [token][64 columns] ] -> B: `width` tokens --------------+--> sums
//
// A stage is 128 columns. pipeline.cuh draws the roles and the rest of shared memory.
#pragma once

#include "sm90/parts/packed_operand.cuh"
#include "sm90/parts/pipeline.cuh"
#include "sm90/parts/ptx_mma.cuh"

namespace thinmm::sm90 {

template <Config kConfig>
class PackedLoader {
 public:
  THINMM_DEVICE PackedLoader(const Params& p, const Place& place)
      : p_(p), tile_(place.rank * p.tiling.row_tiles + place.first_tile) {}

  THINMM_DEVICE void operator()(u32 to, u32 barrier, int /*part*/) {
    PackedOperand<kConfig>::copy_stage(p_, tile_, p_.tiling.cta_tiles, to, barrier);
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
  static constexpr int kSecondToken = 1;
  static constexpr int kBlockTokens = 8;
  static THINMM_DEVICE int token_of(u32 thread) { return static_cast<int>(thread % 4 * 2); }
  static THINMM_DEVICE int pair_of(u32 thread) { return static_cast<int>(thread / 4); }
  static constexpr bool kStaggers = false;

  THINMM_DEVICE PackedSums(const Params& p, const Place& place, const Consumer<kConfig>& consumer)
      : consumer_(consumer), rows_(consumer.warp, consumer.lane, p.tiling.cta_tiles), weights_(p), x_(consumer.group) {
    weights_.load_scales(rows_, place.first_tile);
  }

  THINMM_DEVICE void multiply() {
    W w(consumer_.group);
    weights_.find_rows(rows_, w.data());
    weights_.find_escapes(consumer_.lane);
#pragma unroll 1
    for (int left = consumer_.stages; left > 0; --left, w.advance()) {
      w.wait_until_full();
      weights_.fetch(w.offset());
      if constexpr (kRingsAreApart) {
        multiply_in_halves(w);
      } else {
        multiply_whole(w);
      }
    }
    wgmma_wait<0>();
    pin(sums_);
  }

  [[nodiscard]] THINMM_DEVICE float4 block(int i) const { return packed_block(sums_, i); }

 private:
  using X = XRing<kConfig>;
  using W = WRing<kConfig>;

  static constexpr bool kRingsAreApart = WgmmaLayout(kConfig).apart;

  // With few tokens the tensor cores finish at once, so the slot is freed without delay.
  THINMM_DEVICE void multiply_whole(const W& w) {
    decode(0);
    decode(1);
    pin(operands_[1]);
    const u32 x = X(consumer_.group, w.slot()).data();
    start_half(0, x);
    continue_half(1, x + X::kSlotBytes / 2);
    wgmma_commit();
    wgmma_wait<0>();
    w.release_after_reading();
  }

  // With many, one half is decoded while they work on the other, across stages too.
  THINMM_DEVICE void multiply_in_halves(const W& w) {
#pragma unroll
    for (int half = 0; half < 2; ++half, x_.advance()) {
      wgmma_wait<1>();
      if (x_in_use_[half] != 0) release_by_warp(X::empty_of(x_in_use_[half]));
      decode(half);
      x_in_use_[half] = x_.full();
      x_.wait_until_full();
      start_half(half, x_.data());
      wgmma_commit();
      if (half == 0) w.release_after_reading();
    }
  }

  THINMM_DEVICE void decode(int half) {
    weights_.decode(half, operands_[half]);
    weights_.restore_escapes(half, operands_[half]);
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

  const Consumer<kConfig>& consumer_;
  LaneRows rows_;
  PackedOperand<kConfig> weights_;
  X x_;
  u32 x_in_use_[2] = {};  // the barrier of the slot that each half's wgmma reads
  HalfOperand operands_[2] = {};
  float sums_[kConfig.width / 2] = {};
};

template <int kWidth, int kAcross, int kAlong, int kSplit, Ending kEnding>
__global__ void __launch_bounds__(kThreads<Kernel::kPacked, kAcross, kAlong>, 1)
    packed_kernel(const __grid_constant__ Params p, const __grid_constant__ CUtensorMap x_map) {
  constexpr Config kConfig{Kernel::kPacked, kWidth, 1, kAcross, kAlong, kSplit};
  Pipeline<kConfig, PackedSums<kConfig>, PackedLoader<kConfig>, Projection>(with_ending<kEnding>(p), x_map).run();
}

}  // namespace thinmm::sm90
