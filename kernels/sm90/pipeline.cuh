// The frame of both wgmma kernels: two producer warps fill a ring, and warpgroups consume it.
//
// `across` warpgroups form a group that shares each stage. The `split` CTAs of a cluster take the stages of K in turn,
// and so, within a CTA, do `along` groups: while one waits or decodes, another keeps the tensor cores busy.
// One producer loads W and the other x. A stage can last under 200 cycles, too few for one thread to issue both, and
// the weights need not wait for the stream's previous kernel.
#pragma once

#include "dispatch/configs.hpp"
#include "sm90/epilogue.cuh"
#include "sm90/ptx_mma.cuh"

namespace thinmm::sm90 {

// A walk over the CTA's stages, in strides. Successive stages take the ring's slots in turn, and also its `turns` pairs
// of barriers. `turns` is a multiple of `along`, so one group sees every phase of a pair: a group that skipped phases
// could mistake the one before last for its own.
class RingWalk {
 public:
  THINMM_DEVICE RingWalk(const Tiling& tiling, u32 base, u32 first, u32 stride)
      : stage_(base + first * tiling.stage_bytes),
        stage_stride_(stride * tiling.stage_bytes),
        ring_bytes_(tiling.depth * tiling.stage_bytes),
        ring_end_(base + ring_bytes_),
        full_(first_full(tiling, base) + first * kBarrierBytes),
        full_stride_(stride * kBarrierBytes),
        full_first_(full_),
        full_end_(full_ + tiling.turns * kBarrierBytes) {}

  static THINMM_DEVICE u32 first_full(const Tiling& tiling, u32 base) {
    return base + tiling.barriers_at + kBarrierBytes;
  }
  static THINMM_DEVICE u32 empty_of(u32 full) { return full + dispatch::kMaxTurns * kBarrierBytes; }

  [[nodiscard]] THINMM_DEVICE u32 stage() const { return stage_; }
  [[nodiscard]] THINMM_DEVICE u32 full() const { return full_; }
  [[nodiscard]] THINMM_DEVICE u32 empty() const { return empty_of(full_); }

  THINMM_DEVICE void wait_until_full() const { wait(full(), parity_); }
  THINMM_DEVICE void wait_until_empty() const { wait(empty(), parity_); }

  THINMM_DEVICE void advance() {
    stage_ += stage_stride_;
    if (stage_ >= ring_end_) stage_ -= ring_bytes_;
    full_ += full_stride_;
    if (full_ == full_end_) {
      full_ = full_first_;
      parity_ ^= 1;
    }
  }

 private:
  u32 stage_;
  u32 stage_stride_;
  u32 ring_bytes_;
  u32 ring_end_;
  u32 full_;
  u32 full_stride_;
  u32 full_first_;
  u32 full_end_;
  u32 parity_ = 0;
};

// A consumer thread's position.
struct Consumer {
  u32 lane;
  u32 group;
  u32 warp;  // in the group
  u32 base;  // of shared memory
  u32 first_step;

  THINMM_DEVICE Consumer(const Params& p, const Place& place, u32 cta_warp, u32 shared_memory)
      : lane(threadIdx.x % dispatch::kWarp),
        group(divide(cta_warp, p.tiling.group_warps)),
        warp(cta_warp - group * p.tiling.group_warps.value),
        base(shared_memory),
        first_step(place.rank + group * p.tiling.split) {}

  // Calls use(walk) for each of the group's stages, once it has arrived.
  template <class Use>
  THINMM_DEVICE void for_each_stage(const Params& p, Use use) const {
    RingWalk walk(p.tiling, base, group, p.tiling.along);
#pragma unroll 1
    for (u32 step = first_step; step < p.tiling.steps; step += p.tiling.stride, walk.advance()) {
      walk.wait_until_full();
      use(walk);
    }
  }
};

// One thread's loop. It calls load(step, walk, is_refill) for each stage from the `first`-th on, as the ring makes
// room, and ring_is_full(step) before it first has to wait.
template <class Load, class RingIsFull>
THINMM_DEVICE void produce(const Params& p, const Place& place, u32 base, u32 first, Load load,
                           RingIsFull ring_is_full) {
  const Tiling& tiling = p.tiling;
  RingWalk used(tiling, base, 0, 1);
  RingWalk walk = used;
  if (first != 0) walk.advance();
  u32 step = place.rank + first * tiling.split;
  const u32 filled = min(place.rank + tiling.depth * tiling.split, tiling.steps);
#pragma unroll 1
  for (; step < filled; step += tiling.split, walk.advance()) load(step, walk, false);
  ring_is_full(step);
#pragma unroll 1
  for (; step < tiling.steps; step += tiling.split, walk.advance(), used.advance()) {
    used.wait_until_empty();
    load(step, walk, true);
  }
}

// L2 is asked for the weights `ahead` stages before the ring is, so that DRAM stays busy without more shared memory.
template <class Loader>
THINMM_DEVICE void produce_weights(const Params& p, const Place& place, u32 base, const Loader& loader) {
  const u32 lead = p.hints.ahead * p.tiling.split;
  const u32 last_led = lead != 0 && lead < p.tiling.steps ? p.tiling.steps - lead : 0;
  const auto load = [&](u32 step, const RingWalk& walk, bool is_refill) {
    loader.load_weights(step, walk);
    if (is_refill && step < last_led) loader.prefetch_weights(step + lead);
  };
  produce(p, place, base, 1, load, [&](u32 next) {
#pragma unroll 1
    for (u32 step = next; step < min(next + lead, p.tiling.steps); step += p.tiling.split)
      loader.prefetch_weights(step);
  });
}

// Initialising a barrier is one thread's work, so the lanes cannot share it; three warps do.
THINMM_DEVICE void init_barriers(u32 first, int count, u32 arrivals) {
#pragma unroll
  for (int i = 0; i < count; ++i) init_barrier(first + i * kBarrierBytes, arrivals);
  publish_barriers();
}

// Sums multiplies the stages that Loader brings, and stages the result for the epilogue.
template <class Sums, class Loader>
THINMM_DEVICE void run_pipeline(const Params& p, const Place& place, const Loader& loader) {
  constexpr u32 kProducers = dispatch::kProducerWarps;
  constexpr u32 kConsumerBarrier = 1;
  const u32 consumer_warps = p.tiling.group_warps.value * p.tiling.along;
  const u32 warp = uniform(threadIdx.x / dispatch::kWarp);
  const u32 base = uniform(shared_base());
  const u32 first_full = RingWalk::first_full(p.tiling, base);

  if (warp == consumer_warps && elect_one()) {
    init_barriers(first_full, 1, kProducers);
    loader.load_weights(place.rank, RingWalk(p.tiling, base, 0, 1));
  } else if (warp == consumer_warps + 1 && elect_one()) {
    prefetch_map(loader.x_map);
    init_barriers(first_full + kBarrierBytes, dispatch::kMaxTurns - 1, kProducers);
  } else if (warp == 0 && elect_one()) {
    init_barriers(RingWalk::empty_of(first_full), dispatch::kMaxTurns, p.tiling.across * Sums::kReleases);
  }
  open_inbox(p, place, warp == 1);
  __syncthreads();

  if (warp == consumer_warps) {
    if (elect_one()) produce_weights(p, place, base, loader);
    return;
  }
  if (warp > consumer_warps) {
    if (!elect_one()) return;
    follow_previous_kernel(p);
    produce(p, place, base, 0, [&](u32 step, const RingWalk& walk, bool) { loader.load_x(step, walk); }, [](u32) {});
    let_next_kernel_start();
    return;
  }

  const Consumer consumer(p, place, warp, base);
  Sums sums(p, place, consumer);
  if (warp == 0) warm_x(p, place);
  const auto multiply = [&] {
    follow_previous_kernel(p);
    sums.multiply(consumer);
  };
  const auto finish = [&](Epilogue epilogue) {
    sync_threads(kConsumerBarrier, consumer_warps * dispatch::kWarp);  // the ring becomes the planes of sums
    sums.stage(consumer);
    epilogue.finish(consumer_warps * dispatch::kWarp, kConsumerBarrier);
  };
  if constexpr (Sums::kHasSpareRegisters) {
    const Epilogue epilogue(p, place, threadIdx.x);
    multiply();
    finish(epilogue);
  } else {
    multiply();
    finish(Epilogue(p, place, threadIdx.x));
  }
}

}  // namespace thinmm::sm90
