// A ring of slots in shared memory, and a thread's position in it. A loader fills a slot and its consumers release it,
// each through a barrier of the slot's own.
#pragma once

#include "sm90/parts/ptx_memory.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

// Where only wgmma has read a slot, a warp releases it as a whole. Otherwise every thread does.
THINMM_DEVICE void release_by_warp(u32 empty) {
  if (elect_one()) arrive(empty);
}

template <RingLayout kRing>
class Ring {
 public:
  static constexpr int kDepth = kRing.slots.count;
  static constexpr int kSlotBytes = kRing.slots.pitch;

  THINMM_DEVICE explicit Ring(u32 group = 0, u32 slot = 0) : group_(group), slot_(slot) {}

  // Of the first group. The numbers are the arrivals that fill a slot and that release it.
  static THINMM_DEVICE void init_barriers(u32 fills, u32 releases) {
#pragma unroll
    for (u32 slot = 0; slot < kDepth; ++slot) {
      init_barrier(Ring(0, slot).full(), fills);
      init_barrier(Ring(0, slot).empty(), releases);
    }
    publish_barriers();
  }

  static THINMM_DEVICE u32 empty_of(u32 full) { return full + (kRing.empty_at - kRing.full_at); }

  [[nodiscard]] THINMM_DEVICE u32 slot() const { return slot_; }
  [[nodiscard]] THINMM_DEVICE u32 offset() const { return slot_ * kSlotBytes; }
  [[nodiscard]] THINMM_DEVICE u32 data() const {
    return shared_base() + group_ * kRing.group_pitch + kRing.slots.at + offset();
  }
  [[nodiscard]] THINMM_DEVICE u32 full() const {
    return shared_base() + kRing.full_at + (group_ * kDepth + slot_) * kBarrierBytes;
  }
  [[nodiscard]] THINMM_DEVICE u32 empty() const { return empty_of(full()); }

  THINMM_DEVICE void wait_until_full() const { wait(full(), parity_); }
  // For one of the slot's consumers, to learn that all the others are done.
  THINMM_DEVICE void wait_until_released() const { wait(empty(), parity_); }
  // In the first lap this passes at once.
  THINMM_DEVICE void wait_until_empty() const { wait(empty(), parity_ ^ 1); }

  // The fence waits for this thread's loads from the slot.
  THINMM_DEVICE void release_after_reading() const {
    fence_for_copy_engine();
    arrive(empty());
  }

  // By selects: a predicated instruction waits 13 cycles for its test, which a lone warpgroup cannot hide.
  THINMM_DEVICE void advance() {
    const bool wraps = ++slot_ == kDepth;
    parity_ = wraps ? parity_ ^ 1 : parity_;
    slot_ = wraps ? 0 : slot_;
  }

 private:
  u32 group_;
  u32 slot_;
  u32 parity_ = 0;
};

}  // namespace thinmm::sm90
