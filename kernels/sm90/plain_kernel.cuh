// wgmma on plain weights, both operands from shared memory. A warpgroup takes 64 tokens as A; the CTA's rows of W are
// B, so their number can be any multiple of 8.
//
// A stage is 64 columns, swizzled: the tokens, then the rows of W.
#pragma once

#include "sm90/pipeline.cuh"

namespace thinmm::sm90 {

struct PlainLoader {
  const Params& p;
  const Place& place;
  const CUtensorMap& x_map;
  const CUtensorMap& w_map;

  [[nodiscard]] THINMM_DEVICE u32 first_row() const { return p.first_row + place.first_tile * format::kTileRows; }

  THINMM_DEVICE void prefetch_maps() const {
    prefetch_map(w_map);
    prefetch_map(x_map);
  }

  THINMM_DEVICE void prefetch_weights(u32 step) const {
    prefetch_box(w_map, step * dispatch::kSwizzleColumns, first_row());
  }

  THINMM_DEVICE void load_weights(u32 step, u32 slot, u32 barrier) const {
    arrive_expecting(barrier, p.tiling.load_bytes);
    copy_box(Ring{p.tiling}.stage(slot) + p.tiling.x_bytes, w_map, step * dispatch::kSwizzleColumns, first_row(),
             barrier, p.weights_policy);
  }

  THINMM_DEVICE void load_x(u32 step, u32 slot, u32 barrier) const {
    copy_box(Ring{p.tiling}.stage(slot), x_map, step * dispatch::kSwizzleColumns, place.first_token, barrier);
  }
};

template <int kRows>
class PlainSums {
 public:
  // Only wgmma reads the stage, and a warp waits for it as a whole.
  static constexpr u32 kReleases = 4;

  THINMM_DEVICE PlainSums(const Params& p, const Place& /*place*/, const Consumer& /*consumer*/) : p_(p) {}

  THINMM_DEVICE void multiply(Consumer& consumer) {
    constexpr u32 kNone = ~0U;
    const u32 x_offset = consumer.warp / 4 * dispatch::kWgmmaRows * 128;
#pragma unroll 1
    for (u32 previous = kNone; consumer.has_stage(); previous = consumer.slot(), consumer.advance()) {
      const u32 stage = consumer.acquire();
      const u64 x = swizzled_operand(stage + x_offset);
      const u64 w = swizzled_operand(stage + p_.tiling.x_bytes);
      wgmma_begin();
#pragma unroll
      for (int step = 0; step < 4; ++step) wgmma(sums_, x + step * kOperandStep, w + step * kOperandStep);
      wgmma_commit();
      wgmma_wait<1>();
      if (previous != kNone && elect_one()) consumer.release(previous);
    }
    wgmma_wait<0>();
    pin(sums_);
  }

  // Lane (g, t) holds tokens g and g + 8 of its warp's 16, for rows 2t and 2t + 1 of every eight.
  THINMM_DEVICE void stage(const Consumer& consumer) const {
#pragma unroll
    for (int upper = 0; upper < 2; ++upper) {
      stage_token<kRows / 8>(p_, consumer.group, consumer.warp * 16 + upper * 8 + consumer.lane / 4,
                             consumer.lane % 4 * 2, [&](int i) { return sums_[i / 2 * 4 + upper * 2 + i % 2]; });
    }
  }

 private:
  const Params& p_;
  float sums_[kRows / 2] = {};
};

template <int kRows>
__global__ void __launch_bounds__(dispatch::kMaxThreads<dispatch::Kernel::kPlain, kRows>, 1)
    plain_kernel(const __grid_constant__ Params p, const __grid_constant__ CUtensorMap x_map,
                 const __grid_constant__ CUtensorMap w_map) {
  const Place place = Place::interleaved(p);
  if (place.has_rows(p)) run_pipeline<PlainSums<kRows>>(p, place, PlainLoader{p, place, x_map, w_map});
}

}  // namespace thinmm::sm90
