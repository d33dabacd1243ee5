// The threads of the packed and the plain kernel: a producer that goes around a ring, and the consumers.
//
// `across` warpgroups form a group that shares each stage. The `split` CTAs of a cluster take the stages of K in turn,
// and so, within a CTA, do `along` groups: while one waits or decodes, another keeps the tensor cores busy.
#pragma once

#include "sm90/parts/pace.cuh"
#include "sm90/parts/ring.cuh"
#include "sm90/parts/wgmma_layout.hpp"

namespace thinmm::sm90 {

template <Config kConfig>
using XRing = Ring<WgmmaLayout(kConfig).x_ring()>;
template <Config kConfig>
using WRing = Ring<WgmmaLayout(kConfig).w_ring()>;

// Brings a part of the CTA's next stage to a slot, and tells the slot's barrier how many bytes will come.
template <class T>
concept StageLoader = requires(T loader, u32 slot, u32 barrier, int part, int stages) {
  loader(slot, barrier, part);
  loader.skip(stages);
};

// A stage takes kParts slots of its group's ring.
template <Config kConfig, class Ring, int kParts = 1>
struct Producer {
  static constexpr int kStages = kConfig.along * Ring::kDepth / kParts;  // in all groups' rings together
  // Where the rings share their barriers, both producers arrive at each.
  static constexpr u32 kArrivals = WgmmaLayout(kConfig).apart ? 1 : 2;
  // A plain stage can last under 200 cycles, and needs constant addresses. A packed one gains more from short code.
  static constexpr int kUnrolledStages = kConfig.kernel == Kernel::kPlain ? kStages : 1;

  // Calls visit(data, full barrier, part) for the slots of the CTA's stage, which is one of the first kStages.
  template <class Visit>
  static THINMM_DEVICE void for_each_slot(int stage, Visit&& visit) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const Ring slot(stage % kConfig.along, stage / kConfig.along * kParts + part);
      visit(slot.data(), slot.full(), part);
    }
  }

  static THINMM_DEVICE void init_full(int begin, int end) {
#pragma unroll
    for (int stage = begin; stage < end; ++stage) {
      for_each_slot(stage, [](u32, u32 full, int) { init_barrier(full, kArrivals); });
    }
  }

  // One thread loads these of the CTA's `stages`, which find their slots empty.
  template <StageLoader Load>
  static THINMM_DEVICE void fill(int begin, int end, int stages, Pace* pace, Load& load) {
#pragma unroll kUnrolledStages
    for (int stage = begin; stage < end; ++stage) {
      if (stage >= stages) break;
      if (pace != nullptr) pace->wait();
      for_each_slot(stage, load);
    }
  }

  // And then the rest, as the consumers make room.
  template <StageLoader Load>
  static THINMM_DEVICE void refill(int stages, Pace* pace, Load& load) {
    int left = stages - kStages;
#pragma unroll 1
    for (u32 parity = 0;; parity ^= 1) {
#pragma unroll kUnrolledStages
      for (int stage = 0; stage < kStages; ++stage, --left) {
        if (left <= 0) return;
        if (pace != nullptr) pace->wait();
        for_each_slot(stage, [&](u32 data, u32 full, int part) {
          wait(Ring::empty_of(full), parity);
          load(data, full, part);
        });
      }
    }
  }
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
