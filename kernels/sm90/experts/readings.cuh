// Which slots of the direct route read an expert together.
//
// Tokens form groups of at most kTokens. The first slot of a group that names an expert reads it for each token's first
// such slot. A token's further slots of the same expert read it alone.
#pragma once

#include <type_traits>

#include "sm90/experts/params.hpp"
#include "sm90/experts/token_values.cuh"
#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90::experts {

constexpr u32 kNoSlot = 0xff;

template <class Lane>
struct alignas(Lane::kOwn * 8) Reading {
  u32 expert;             // out of range where the slot reads nothing
  u32 slots[Lane::kOwn];  // a byte for each lane's token, counted from the group's first slot

  [[nodiscard]] THINMM_DEVICE u32 slot_of(u32 own) const {
    const u32 bytes = own == 0 ? slots[0] : slots[Lane::kOwn - 1];  // an index would move them out of registers
    return Lane::kTokens > 1 ? bytes >> threadIdx.x % Lane::kLanes * 8 & kNoSlot : bytes;
  }
  [[nodiscard]] THINMM_DEVICE bool serves(u32 own) const { return Lane::kTokens == 1 || slot_of(own) != kNoSlot; }
};

template <class Lane>
class TokenGroup {
 public:
  static constexpr u32 kTokens = Lane::kTokens;
  static constexpr u32 kMostSlots = kTokens * kMostDirectTopK;

  // The groups are even, but for the last.
  THINMM_DEVICE TokenGroup(const Params& p, u32 index)
      : p_(p), first_token_(index * (kTokens > 1 ? p.group_tokens : 1)) {
    if constexpr (kTokens > 1) {
#pragma unroll
      for (u32 i = 0; i < kIds; ++i)
        ids_[i] = i * kWarp + threadIdx.x < slots() ? load_id(i * kWarp + threadIdx.x) : ~0U;
    }
  }

  [[nodiscard]] THINMM_DEVICE u32 first_token() const { return first_token_; }
  [[nodiscard]] THINMM_DEVICE u32 first_slot() const { return first_token_ * p_.top_k; }
  [[nodiscard]] THINMM_DEVICE u32 slots() const {
    return kTokens > 1 ? min(p_.group_tokens * p_.top_k, p_.slots - first_slot()) : p_.top_k;
  }
  [[nodiscard]] THINMM_DEVICE u32 load_id(u32 slot) const { return __ldcg(p_.ids + first_slot() + slot); }

  // For whole warps.
  [[nodiscard]] THINMM_DEVICE Reading<Lane> reading_of(u32 slot) const {
    if constexpr (kTokens == 1) return {load_id(slot), {slot}};
    u32 held = ids_[0];
#pragma unroll
    for (u32 i = 1; i < kIds; ++i) held = slot >= i * kWarp ? ids_[i] : held;
    const u32 expert = __shfl_sync(kAllLanes, held, slot);
    SlotMask same = 0;
#pragma unroll
    for (u32 i = 0; i < kIds; ++i) same |= SlotMask{__ballot_sync(kAllLanes, ids_[i] == expert)} << i * kWarp;

    u32 firsts[Lane::kOwn];
#pragma unroll
    for (u32 own = 0; own < Lane::kOwn; ++own) {
      const u32 in_token = static_cast<u32>(same >> start_of(own)) & ((1U << p_.top_k) - 1);
      firsts[own] = in_token != 0 ? start_of(own) + __ffs(static_cast<int>(in_token)) - 1 : kNoSlot;
    }
    const u32 last = firsts[Lane::kOwn - 1];
    const bool is_repeated = !__any_sync(kAllLanes, firsts[0] == slot || last == slot);
    const bool leads = __all_sync(kAllLanes, min(firsts[0], last) >= slot);

    Reading<Lane> reading{.expert = leads || is_repeated ? expert : ~0U};
#pragma unroll
    for (u32 own = 0; own < Lane::kOwn; ++own) {
      const u32 alone = slot - start_of(own) < p_.top_k ? slot : kNoSlot;
      reading.slots[own] = __reduce_or_sync(kAllLanes, (is_repeated ? alone : firsts[own]) << threadIdx.x % 4 * 8);
    }
    return reading;
  }

 private:
  static constexpr u32 kIds = ceil_div<u32>(kMostSlots, kWarp);  // in each lane
  using SlotMask = std::conditional_t<(kMostSlots > 64), unsigned __int128, u64>;
  static_assert(kMostSlots <= 128 && Lane::kOwn <= 2);

  [[nodiscard]] THINMM_DEVICE u32 start_of(u32 own) const { return Lane::token(own) * p_.top_k; }

  const Params& p_;
  u32 first_token_;
  u32 ids_[kIds] = {};
};

// A group's readings without the gaps, so that a CTA's warps get equal shares. All of its threads make it.
template <class Lane>
class Readings {
 public:
  THINMM_DEVICE Readings(const Params& p, const TokenGroup<Lane>& group)
      : ids_(p.ids + group.first_slot()), count_(group.slots()) {
    if constexpr (Lane::kTokens > 1) {
      __shared__ Reading<Lane> by_slot[kMostSlots];
      for (u32 slot = threadIdx.y; slot < group.slots(); slot += blockDim.y) {
        const Reading<Lane> reading = group.reading_of(slot);
        if (threadIdx.x == 0) by_slot[slot] = reading;
      }
      __syncthreads();
      count_ = 0;
#pragma unroll
      for (u32 first = 0; first < kMostSlots; first += kWarp) {
        const u32 slot = first + threadIdx.x;
        const bool reads = slot < group.slots() && by_slot[slot].expert < p.layer.experts;
        const u32 readers = __ballot_sync(kAllLanes, reads);
        if (reads && threadIdx.y == 0) list()[count_ + __popc(readers & ((1U << threadIdx.x) - 1))] = by_slot[slot];
        count_ += __popc(readers);
      }
      __syncthreads();
    }
  }

  [[nodiscard]] THINMM_DEVICE u32 count() const { return count_; }

  // Only once the kernel has waited for the previous one, as a lone token's comes through L1.
  [[nodiscard]] THINMM_DEVICE Reading<Lane> operator[](u32 i) const {
    return Lane::kTokens > 1 ? list()[i] : Reading<Lane>{ids_[i], {i}};
  }

 private:
  static constexpr u32 kMostSlots = TokenGroup<Lane>::kMostSlots;

  static THINMM_DEVICE Reading<Lane>* list() {
    __shared__ Reading<Lane> readings[kMostSlots];
    return readings;
  }

  const u32* ids_;
  u32 count_;
};

}  // namespace thinmm::sm90::experts
