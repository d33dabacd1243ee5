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

  THINMM_DEVICE void prefetch_weights(u32 step) const {
    prefetch_box(w_map, step * dispatch::kSwizzleColumns, first_row());
  }

  THINMM_DEVICE void load_weights(u32 step, const RingWalk& walk) const {
    arrive_expecting(walk.full(), p.tiling.w_load_bytes);
    copy_box(walk.stage() + p.tiling.x_bytes, w_map, step * dispatch::kSwizzleColumns, first_row(), walk.full(),
             p.hints.evict != 0);
  }

  THINMM_DEVICE void load_x(u32 step, const RingWalk& walk) const {
    arrive_expecting(walk.full(), p.tiling.x_load_bytes);
    copy_box(walk.stage(), x_map, step * dispatch::kSwizzleColumns, place.first_token, walk.full());
  }
};

template <int kRows>
class PlainSums {
 public:
  // Only wgmma reads the stage, and a warp waits for it as a whole.
  static constexpr u32 kReleases = 4;
  static constexpr bool kHasSpareRegisters = true;

  THINMM_DEVICE PlainSums(const Params& p, const Place& /*place*/, const Consumer& /*consumer*/) : p_(p) {}

  THINMM_DEVICE void multiply(const Consumer& consumer) {
    const Operands x(consumer.base, consumer.warp / 4 * dispatch::kWgmmaRows * 128);
    const Operands w(consumer.base, p_.tiling.x_bytes);
    u32 previous_empty = 0;
    consumer.for_each_stage(p_, [&](const RingWalk& walk) {
      wgmma_begin();
#pragma unroll
      for (u32 step = 0; step < 4; ++step)
        wgmma(sums_, x.in(walk.stage(), step * kStepBytes), w.in(walk.stage(), step * kStepBytes));
      wgmma_commit();
      wgmma_wait<1>();
      if (previous_empty != 0 && elect_one()) arrive(previous_empty);
      previous_empty = walk.empty();
    });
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
