// The frame of both wgmma kernels: one producer warp fills a ring, and warpgroups consume it.
//
// `across` warpgroups form a group that shares each stage. The `split` CTAs of a cluster take the stages of K in turn,
// and so, within a CTA, do `along` groups: while one waits or decodes, another keeps the tensor cores busy.
#pragma once

#include "dispatch/configs.hpp"
#include "sm90/epilogue.cuh"
#include "sm90/ptx_mma.cuh"

namespace thinmm::sm90 {

// An index that wraps, with the parity of its lap.
struct Lap {
  u32 index = 0;
  u32 parity = 0;

  THINMM_DEVICE void advance(u32 by, u32 size) {
    index += by;
    if (index >= size) {
      index -= size;
      parity ^= 1;
    }
  }
};

// There are `along` full barriers for each slot, so that one group sees every phase of a barrier. A group that
// skipped phases could mistake the one before last for its own.
struct Ring {
  const Tiling& tiling;
  u32 base = shared_base();

  [[nodiscard]] THINMM_DEVICE u32 stage(u32 slot) const { return base + slot * tiling.stage_bytes; }
  [[nodiscard]] THINMM_DEVICE u32 full_barriers() const { return tiling.depth * tiling.along; }
  [[nodiscard]] THINMM_DEVICE u32 empty(u32 slot) const {
    return base + tiling.barriers_at + (1 + slot) * kBarrierBytes;
  }
  [[nodiscard]] THINMM_DEVICE u32 full(u32 index) const { return empty(tiling.depth + index); }

  // By a whole warp. Each warpgroup releases a slot so many times.
  THINMM_DEVICE void init(u32 lane, u32 releases) const {
#pragma unroll 1
    for (u32 i = lane; i < tiling.depth + full_barriers(); i += dispatch::kWarp) {
      init_barrier(empty(i), i < tiling.depth ? tiling.across * releases : 1);
    }
    publish_barriers();
    __syncwarp();
  }
};

// A consumer thread's position, and its walk over its group's stages.
class Consumer {
 public:
  u32 lane;
  u32 group;
  u32 warp;  // in the group

  THINMM_DEVICE Consumer(const Params& p, const Place& place, u32 cta_warp)
      : lane(threadIdx.x % dispatch::kWarp),
        group(p.tiling.along == 1 ? 0 : cta_warp / (p.tiling.across * 4)),
        warp(cta_warp - group * p.tiling.across * 4),
        ring_{p.tiling, uniform(shared_base())},
        step_(place.rank + group * p.tiling.split),
        slot_{group},
        full_{group} {}

  [[nodiscard]] THINMM_DEVICE bool has_stage() const { return step_ < ring_.tiling.steps; }
  [[nodiscard]] THINMM_DEVICE u32 slot() const { return slot_.index; }
  [[nodiscard]] THINMM_DEVICE u32 base() const { return ring_.base; }

  // The address of the stage, once it has arrived.
  [[nodiscard]] THINMM_DEVICE u32 acquire() const {
    wait(ring_.full(full_.index), full_.parity);
    { const Params& p = *(const Params*)((const char*)&ring_.tiling - 28); (void)p; TRACE_FIRST(4); TRACE(5); }
    return ring_.stage(slot_.index);
  }

  THINMM_DEVICE void release(u32 slot) const { arrive(ring_.empty(slot)); }

  THINMM_DEVICE void advance() {
    const Tiling& tiling = ring_.tiling;
    step_ += tiling.split * tiling.along;
    slot_.advance(tiling.along, tiling.depth);
    full_.advance(tiling.along, ring_.full_barriers());
  }

 private:
  Ring ring_;
  u32 step_;
  Lap slot_;
  Lap full_;
};

// Run by one thread, after it has asked for the first stage's weights.
template <class Loader>
THINMM_DEVICE void produce(const Params& p, const Place& place, const Loader& loader) {
  const Ring ring{p.tiling};
  const auto prefetch = [&](u32 step) { loader.prefetch_weights(step); };
  Lookahead lookahead(p.tiling.split, p.tiling.steps);
  lookahead.cover(place.rank, p.hints.early, prefetch);
  follow_previous_kernel(p);
  Lap slot;
  Lap full;
#pragma unroll 1
  for (u32 step = place.rank, issued = 0; step < p.tiling.steps; step += p.tiling.split) {
    if (issued >= p.tiling.depth) wait(ring.empty(slot.index), slot.parity ^ 1);
    if (issued != 0) loader.load_weights(step, slot.index, ring.full(full.index));
    loader.load_x(step, slot.index, ring.full(full.index));
    if (++issued >= p.tiling.depth) lookahead.cover(step, p.hints.ahead, prefetch);
    slot.advance(1, p.tiling.depth);
    full.advance(1, ring.full_barriers());
  }
  let_next_kernel_start();
}

// Sums multiplies the stages that Loader brings, and stages the result for the epilogue.
template <class Sums, class Loader>
THINMM_DEVICE void run_pipeline(const Params& p, const Place& place, const Loader& loader) {
  constexpr u32 kEveryone = 0;
  constexpr u32 kConsumers = 1;
  const u32 consumers = blockDim.x - dispatch::kWarp;
  TRACE(0);
  const u32 warp = uniform(threadIdx.x / dispatch::kWarp);

  if (warp * dispatch::kWarp == consumers) {
    const Ring ring{p.tiling};
    if (elect_one()) loader.prefetch_maps();
    ring.init(threadIdx.x - consumers, Sums::kReleases);
    if (elect_one()) loader.load_weights(place.rank, 0, ring.full(0));
    TRACE(1);
    open_inbox(p, place, false);
    announce(kEveryone, blockDim.x);
    if (elect_one()) produce(p, place, loader);
    return;
  }

  if (warp == 0) warm_x(p, place);
  Consumer consumer(p, place, warp);
  Sums sums(p, place, consumer);
  open_inbox(p, place, threadIdx.x == dispatch::kWarp);
  Epilogue epilogue(p, place, threadIdx.x);
  sync_threads(kEveryone, blockDim.x);
  follow_previous_kernel(p);
  TRACE(3);
  sums.multiply(consumer);
  TRACE(6);
  sync_threads(kConsumers, consumers);  // the ring becomes the planes of sums
  sums.stage(consumer);
  TRACE(7);
  epilogue.finish(consumers, kConsumers);
  TRACE(9);
}

}  // namespace thinmm::sm90
