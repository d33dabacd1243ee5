// The wgmma kernels' rings of x and of W, and a producer's walk around them.
//
// `across` warpgroups form a group that shares each stage. The `split` CTAs of a cluster take the stages of K in turn,
// and so, within a CTA, do `along` groups: while one waits or decodes, another keeps the tensor cores busy.
#pragma once

#include "sm90/pace.cuh"
#include "sm90/place.cuh"
#include "sm90/wgmma_layout.hpp"

namespace thinmm::sm90 {

enum class Operand : std::uint8_t { kX, kWeights };

template <Config kConfig, Operand kOperand>
struct Ring {
  static constexpr WgmmaLayout kLayout{kConfig};
  static constexpr bool kIsX = kOperand == Operand::kX;
  static constexpr int kDepth = kIsX ? kLayout.x_slots.count : kLayout.w_slots.count;
  static constexpr int kParts = kIsX ? kLayout.x_parts : 1;
  static constexpr int kSlotBytes = kIsX ? kLayout.x_slots.pitch : kLayout.w_slots.pitch;
  static constexpr int kStages = kConfig.along * kDepth / kParts;  // in all groups' rings together
  // A plain stage can last under 200 cycles, and needs constant addresses. A packed one gains more from short code.
  static constexpr int kUnrolledStages = kConfig.kernel == Kernel::kPlain ? kStages : 1;

  static THINMM_DEVICE u32 data(u32 group, u32 slot) {
    return shared_base() + group * kLayout.rings.pitch + (kIsX ? 0 : kLayout.w_slots.at) + slot * kSlotBytes;
  }

  static THINMM_DEVICE u32 full(u32 group, u32 slot) {
    const u32 before = !kIsX && kLayout.apart ? kConfig.along * kLayout.x_slots.count : 0;
    return shared_base() + kLayout.full_barriers.at + (before + group * kDepth + slot) * kBarrierBytes;
  }

  static THINMM_DEVICE u32 empty_of(u32 full) { return full + kLayout.full_barriers.count * kBarrierBytes; }

  // Calls visit(data, full barrier, part) for the slots of the CTA's stage, which is one of the first kStages.
  template <class Visit>
  static THINMM_DEVICE void for_each_slot(int stage, Visit&& visit) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const u32 group = stage % kConfig.along;
      const u32 slot = stage / kConfig.along * kParts + part;
      visit(data(group, slot), full(group, slot), part);
    }
  }

  // Where the rings share their barriers, both producers arrive at each.
  static THINMM_DEVICE void init_full(int begin, int end) {
#pragma unroll
    for (int stage = begin; stage < end; ++stage) {
      for_each_slot(stage, [](u32, u32 full, int) { init_barrier(full, kLayout.apart ? 1 : 2); });
    }
  }

  // One thread loads these of the CTA's `stages`, which find their slots empty.
  template <class Load>
  static THINMM_DEVICE void fill(int begin, int end, int stages, Pace* pace, Load& load) {
#pragma unroll kUnrolledStages
    for (int stage = begin; stage < end; ++stage) {
      if (stage >= stages) break;
      if (pace != nullptr) pace->wait();
      for_each_slot(stage, load);
    }
  }

  // And then the rest, as the consumers make room.
  template <class Load>
  static THINMM_DEVICE void refill(int stages, Pace* pace, Load& load) {
    int left = stages - kStages;
#pragma unroll 1
    for (u32 parity = 0;; parity ^= 1) {
#pragma unroll kUnrolledStages
      for (int stage = 0; stage < kStages; ++stage, --left) {
        if (left <= 0) return;
        if (pace != nullptr) pace->wait();
        for_each_slot(stage, [&](u32 data, u32 full, int part) {
          wait(empty_of(full), parity);
          load(data, full, part);
        });
      }
    }
  }

  // For a slot that only wgmma has read.
  static THINMM_DEVICE void release(u32 full) {
    if (elect_one()) arrive(empty_of(full));
  }

  static THINMM_DEVICE void release_after_reading(u32 full) {
    fence_for_copy_engine();
    arrive(empty_of(full));
  }

  // A consumer's position in its group's ring.
  struct Walk {
    u32 slot = 0;
    u32 parity = 0;

    THINMM_DEVICE void advance() {
      if (++slot != kDepth) return;
      slot = 0;
      parity ^= 1;
    }
  };
};

// A thread of the groups that multiply.
template <Config kConfig>
struct Consumer {
  static constexpr int kGroupWarps = kConfig.across * kWarpgroup / kWarp;

  u32 lane = threadIdx.x % kWarp;
  u32 group;
  u32 warp;    // in the group
  int stages;  // of the group

  THINMM_DEVICE Consumer(u32 consumer_warp, int cta_stages)
      : group(kConfig.along > 1 ? consumer_warp / kGroupWarps : 0),
        warp(kConfig.along > 1 ? consumer_warp % kGroupWarps : consumer_warp),
        stages((cta_stages - group + kConfig.along - 1) / kConfig.along) {}

  [[nodiscard]] THINMM_DEVICE u32 warpgroup() const { return kConfig.across > 1 ? warp / 4 : 0; }
};

// The wgmma kernels' named barriers. Each of the last two is followed by those of the other groups or warpgroups.
constexpr u32 kStartBarrier = 0;
constexpr u32 kLoadersBarrier = 1;
constexpr u32 kLeaveBarrier = 2;
constexpr u32 kHandOverBarrier = 3;
constexpr u32 kStaggerBarrier = 4;
constexpr u32 kGroupBarrier = 5;
constexpr u32 kWarpgroupBarrier = 9;

}  // namespace thinmm::sm90
