// Which slots of the direct route read an expert together.
//
// Tokens form groups of at most kTokens. The first slot of a group that names an expert reads it for each token's first
// such slot. A token's further slots of the same expert read it alone.
#pragma once

#include "sm90/experts/params.hpp"
#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90::experts {

struct alignas(8) Reading {
  static constexpr u32 kNoSlot = 0xff;

  u32 expert;  // out of range where the slot reads nothing
  u32 slots;   // a byte for each token, counted from the group's first slot

  [[nodiscard]] THINMM_DEVICE u32 slot_of(u32 token) const { return slots >> 8 * token & kNoSlot; }
};

// All functions are for whole warps.
template <u32 kTokens>
class TokenGroup {
 public:
  static constexpr u32 kMostSlots = kTokens * kMostDirectTopK;

  // The groups are even, but for the last.
  THINMM_DEVICE TokenGroup(const Params& p, u32 index)
      : p_(p), first_token_(index * (kTokens > 1 ? p.group_tokens : 1)) {
    if constexpr (kTokens > 1) {
#pragma unroll
      for (u32 i = 0; i < 2; ++i) ids_[i] = i * kWarp + threadIdx.x < slots() ? load_id(i * kWarp + threadIdx.x) : ~0U;
    }
  }

  [[nodiscard]] THINMM_DEVICE u32 first_token() const { return first_token_; }
  [[nodiscard]] THINMM_DEVICE u32 first_slot() const { return first_token_ * p_.top_k; }
  [[nodiscard]] THINMM_DEVICE u32 slots() const {
    return kTokens > 1 ? min(p_.group_tokens * p_.top_k, p_.slots - first_slot()) : p_.top_k;
  }

  [[nodiscard]] THINMM_DEVICE Reading reading_of(u32 slot) const {
    if constexpr (kTokens == 1) return {load_id(slot), slot};
    const u32 expert = __shfl_sync(kAllLanes, slot < kWarp ? ids_[0] : ids_[1], slot);
    const u64 same =
        u64{__ballot_sync(kAllLanes, ids_[1] == expert)} << kWarp | __ballot_sync(kAllLanes, ids_[0] == expert);
    const u32 token = threadIdx.x % kTokens;
    const u32 start = token * p_.top_k;
    const u32 in_token = static_cast<u32>(same >> start) & ((1U << p_.top_k) - 1);
    const u32 first = in_token != 0 ? start + __ffs(static_cast<int>(in_token)) - 1 : Reading::kNoSlot;
    const bool is_repeated = !__any_sync(kAllLanes, first == slot);
    const u32 own = !is_repeated ? first : (slot - start < p_.top_k ? slot : Reading::kNoSlot);
    const bool reads = is_repeated || (same & ((u64{1} << slot) - 1)) == 0;
    return {reads ? expert : ~0U, __reduce_or_sync(kAllLanes, own << 8 * token)};
  }

 private:
  static_assert(kMostSlots <= 2 * kWarp && kTokens <= sizeof(u32));

  [[nodiscard]] THINMM_DEVICE u32 load_id(u32 slot) const { return __ldcg(p_.ids + first_slot() + slot); }

  const Params& p_;
  u32 first_token_;
  u32 ids_[2] = {};
};

// A group's readings without the gaps, so that a CTA's warps get equal shares. All of its threads make it.
template <u32 kTokens>
class Readings {
 public:
  THINMM_DEVICE Readings(const Params& p, const TokenGroup<kTokens>& group)
      : ids_(p.ids + group.first_slot()), count_(group.slots()) {
    if constexpr (kTokens > 1) {
      __shared__ Reading by_slot[kMostSlots];
      for (u32 slot = threadIdx.y; slot < group.slots(); slot += blockDim.y) {
        const Reading reading = group.reading_of(slot);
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
  [[nodiscard]] THINMM_DEVICE Reading operator[](u32 i) const { return kTokens > 1 ? list()[i] : Reading{ids_[i], i}; }
  [[nodiscard]] THINMM_DEVICE Reading early(u32 i) const {
    return kTokens > 1 ? list()[i] : Reading{__ldcg(ids_ + i), i};
  }

 private:
  static constexpr u32 kMostSlots = TokenGroup<kTokens>::kMostSlots;

  static THINMM_DEVICE Reading* list() {
    __shared__ Reading readings[kMostSlots];
    return readings;
  }

  const u32* ids_;
  u32 count_;
};

}  // namespace thinmm::sm90::experts
