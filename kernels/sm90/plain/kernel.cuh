// wgmma on plain weights, both operands from shared memory. A warpgroup takes 64 tokens as A; the CTA's rows of W are
// B, so their number can be any multiple of 8.
//
//   [ x slot: [token][64 columns], swizzled ] --> A: 64 tokens for each warpgroup --+
//   [ W slot: [row][64 columns], swizzled ] ----> B: `width` rows ------------------+--> sums
//
// A stage is 64 columns. pipeline.cuh draws the roles and the rest of shared memory.
#pragma once

#include "sm90/parts/pipeline.cuh"
#include "sm90/parts/ptx_mma.cuh"
#include "sm90/plain/pair_order.hpp"

namespace thinmm::sm90 {

template <Config kConfig>
class PlainLoader {
 public:
  THINMM_DEVICE PlainLoader(const Params& p, const Place& place, const CUtensorMap& map)
      : map_(map),
        row_(p.first_row + place.first_tile * format::kTileRows),
        column_(place.rank * kSwizzleColumns),
        evict_(p.hints.evict) {}

  THINMM_DEVICE void operator()(u32 to, u32 barrier, int /*part*/) {
    arrive_expecting(barrier, kConfig.width * kLineBytes);
    copy_box(to, map_, column_, row_, barrier, evict_);
    skip(1);
  }

  THINMM_DEVICE void skip(int stages) { column_ += stages * kConfig.split * kSwizzleColumns; }

 private:
  const CUtensorMap& map_;
  u32 row_;
  u32 column_;
  bool evict_;
};

template <Config kConfig>
class PlainSums {
 public:
  // Lane (g, t) holds tokens g and g + 8 of its warp's 16, for pair t of every tile.
  static constexpr int kSecondToken = 8;
  static constexpr int kBlockTokens = 0;
  static THINMM_DEVICE int token_of(u32 thread) { return static_cast<int>(thread / kWarp * 16 + thread % kWarp / 4); }
  static THINMM_DEVICE int pair_of(u32 thread) { return static_cast<int>(thread % 4); }

  // One warpgroup has the tensor cores to itself for its last stages. While the other takes its turn, it stores its
  // sums, or in a pair sends them to the peer.
  static constexpr bool kStaggers =
      is_paired(kConfig) || (kConfig.across == 2 && kConfig.width >= 96 && kConfig.split == 1);

  THINMM_DEVICE PlainSums(const Params& /*p*/, const Place& place, const Consumer<kConfig>& consumer)
      : consumer_(consumer), ends_last_(consumer.warpgroup() == (is_paired(kConfig) ? place.rank : 1)) {}

  THINMM_DEVICE void multiply() {
    multiply_stages();
    if (kStaggers && !ends_last_ && consumer_.stages >= kStaggeredStages) {
      arrive_threads(kStaggerBarrier, 2 * kWarpgroup);
    }
    wgmma_wait<0>();
    pin(sums_);
  }

  [[nodiscard]] THINMM_DEVICE float4 block(int i) const {
    return {sums_[4 * i], sums_[4 * i + 1], sums_[4 * i + 2], sums_[4 * i + 3]};
  }

 private:
  using X = XRing<kConfig>;
  using W = WRing<kConfig>;

  static constexpr int kDepth = X::kDepth;
  static constexpr int kStaggeredStages = is_paired(kConfig) ? kDepth - 2 : 3;
  // The warpgroup that ends last holds one more slot while it waits.
  static_assert(kConfig.along == 1 && (!kStaggers || kDepth > kStaggeredStages));

  THINMM_DEVICE void multiply_stages() {
    const MatrixDescriptor x(X().data() + consumer_.warpgroup() * kWgmmaRows * kLineBytes);
    const MatrixDescriptor w(W().data());
    int left = consumer_.stages;
#pragma unroll 1
    for (u32 lap = 0;; ++lap) {
#pragma unroll
      for (int slot = 0; slot < kDepth; ++slot, --left) {
        if (left == 0) return;
        if (kStaggers && left == kStaggeredStages && ends_last_) {
          sync_threads(kStaggerBarrier, 2 * kWarpgroup);
        }
        wait(X(0, slot).full(), lap % 2);
        wgmma_begin();
#pragma unroll
        for (u32 at = 0; at < kLineBytes; at += kStepBytes) {
          wgmma(sums_, x.at(slot * X::kSlotBytes + at), w.at(slot * W::kSlotBytes + at));
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (slot > 0 || lap > 0) release_by_warp(X(0, (slot + kDepth - 1) % kDepth).empty());
      }
    }
  }

  const Consumer<kConfig>& consumer_;
  bool ends_last_;
  float sums_[kConfig.width / 2] = {};
};

THINMM_DEVICE uint3 reordered(const PairOrder& pairs) {
  const u32 cluster = blockIdx.z * gridDim.y + blockIdx.y;
  if (cluster >= kOrderedPairs) return blockIdx;
  const PairJob job = pairs[cluster];
  return {blockIdx.x, job.token_job, job.row_job};
}

template <int kWidth, int kAcross, int kSplit, Ending kEnding>
__global__ void __launch_bounds__(kThreads<Kernel::kPlain, kAcross, 1>, 1)
    plain_kernel(const __grid_constant__ Params p, const __grid_constant__ CUtensorMap x_map,
                 const __grid_constant__ CUtensorMap w_map, const __grid_constant__ PairOrder pairs) {
  constexpr Config kConfig{Kernel::kPlain, kWidth, 1, kAcross, 1, kSplit};
  const uint3 in_grid = is_paired(kConfig) ? reordered(pairs) : blockIdx;
  Pipeline<kConfig, PlainSums<kConfig>, PlainLoader<kConfig>, Projection>(with_ending<kEnding>(p), x_map, in_grid)
      .run(w_map);
}

}  // namespace thinmm::sm90
