// From partial sums to y, for every Hopper kernel.
//
// Each group that shares K leaves a plane of FP32 sums, [token][column], at the start of shared memory. A CTA adds its
// planes in order. In a cluster each CTA then finishes a share of the tokens: it receives the others' sums for them in
// an inbox and adds them by rank. No order depends on timing, on the token or on who finishes it.
#pragma once

#include <cuda_bf16.h>

#include "format/bf16.hpp"
#include "sm90/place.cuh"

namespace thinmm::sm90 {

THINMM_DEVICE u32 inbox_barrier(const Params& p) { return shared_base() + p.tiling.barriers_at; }

THINMM_DEVICE u32 plane_at(const Params& p, u32 plane, u32 token) {
  return shared_base() + plane * p.tiling.plane_bytes + token * p.out.pitch;
}

// The tokens of the tile that a CTA finishes.
struct Share {
  u32 begin;
  u32 end;

  THINMM_DEVICE Share(const Params& p, const Place& place)
      : begin(min(place.rank * p.out.share.value, place.tokens(p))),
        end(min(begin + p.out.share.value, place.tokens(p))) {}
};

// Called by every thread at the start, `leads` being true in one warp. Peers may send once all have arrived.
THINMM_DEVICE void open_inbox(const Params& p, const Place& place, bool leads) {
  if (p.tiling.split == 1) return;
  if (leads && elect_one()) {
    const Share share(p, place);
    init_barrier(inbox_barrier(p), 1);
    arrive_expecting(inbox_barrier(p),
                     (p.tiling.split - 1) * (share.end - share.begin) * p.out.chunks.value * sizeof(float4));
    publish_barriers();
  }
  __syncwarp();
  cluster_arrive();
}

// Stages sums in mma's layout, with x as the left operand: two neighbouring rows of terms in every eight, for one
// token. sum(i) gives the i-th of them; `row` is that of the first.
template <int kEights, class Sum>
THINMM_DEVICE void stage_token(const Params& p, u32 plane, u32 token, u32 row, Sum sum) {
  if (token >= p.out.tokens) return;
  const u32 first = plane_at(p, plane, token) + (row * 4 >> p.out.pairs);
  if (p.out.pairs != 0) {
#pragma unroll
    for (int i = 0; i < kEights; ++i) shared<float>(first + i * 16) = sum(2 * i) + sum(2 * i + 1);
  } else {
#pragma unroll
    for (int i = 0; i < kEights; ++i) shared<float2>(first + i * 32) = {sum(2 * i), sum(2 * i + 1)};
  }
}

// One thread's part. Its constructor holds all the index arithmetic, so that it can run while loads are in flight.
class Epilogue {
 public:
  THINMM_DEVICE Epilogue(const Params& p, const Place& place, u32 thread) : p_(p), place_(place), share_(p, place) {
    const u32 token = divide(thread, p.out.chunks);
    chunk_ = thread - token * p.out.chunks.value;
    token_ = token < p.out.token_stride ? token : p.out.tokens;  // the threads left over do nothing
    column_ = column_of_tile(p, place.first_tile) + static_cast<int>(chunk_ * 4);
    y_ = p.y + (place.first_token + share_.begin + token) * p.y_pitch + std::int64_t{column_} * (p.f32 != 0 ? 4 : 2);
    // A CTA that was moved back from the matrix's end leaves the rows that it repeats to their owner.
    const int first_column = max(column_of_tile(p, place.own_first_tile(p)), 0);
    const u32 from_first = 0xfU << min(max(first_column - column_, 0), 4);
    stored_ = from_first & 0xfU >> min(max(column_ + 4 - p.rows, 0), 4);
    stored_ = kept(stored_);
    chunk_ = kept(chunk_);
    token_ = kept(token_);
    const u64 address = reinterpret_cast<u64>(y_);
    y_ = reinterpret_cast<char*>(u64{kept(address >> 32)} << 32 | kept(address));
    if ((p.hints.warm & kWarmY) != 0 && (stored_ & 1) != 0 && share_.begin + token_ < share_.end && chunk_ == 0) {
      prefetch_line(y_);
    }
  }

  // Called by the `threads` that staged the planes, which meet at the named barrier.
  THINMM_DEVICE void finish(u32 threads, u32 barrier) {
    const float4 bias = p_.bias != nullptr ? load_bias() : float4{};
    sync_threads(barrier, threads);
    if (p_.tiling.split > 1) exchange();
#pragma unroll 1
    for (u32 token = share_.begin + token_; token < share_.end; token += p_.out.token_stride) {
      float4 sum = sum_of_planes(token);
      if (p_.tiling.split > 1) sum = sum_of_ranks(token, sum);
      add(sum, bias);
      store(sum);
      y_ += p_.out.token_stride * p_.y_pitch;
    }
  }

 private:
  static THINMM_DEVICE void add(float4& sum, float4 part) {
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }

  // Adds `count` values that lie `stride` apart. Loads go in batches: their latency shows in a kernel that takes 4 us.
  static THINMM_DEVICE void add_all(float4& sum, u32 address, u32 stride, u32 count) {
    constexpr u32 kBatch = 7;
#pragma unroll 1
    for (; count >= kBatch; count -= kBatch) {
#pragma unroll
      for (u32 i = 0; i < kBatch; ++i, address += stride) add(sum, shared<float4>(address));
    }
#pragma unroll 1
    for (; count > 0; --count, address += stride) add(sum, shared<float4>(address));
  }

  [[nodiscard]] THINMM_DEVICE float4 sum_of_planes(u32 token) const {
    const u32 address = plane_at(p_, 0, token) + chunk_ * sizeof(float4);
    float4 sum = shared<float4>(address);
    if (p_.tiling.along > 1) add_all(sum, address + p_.tiling.plane_bytes, p_.tiling.plane_bytes, p_.tiling.along - 1);
    return sum;
  }

  // An inbox has a tray for each peer, in order of rank.
  [[nodiscard]] THINMM_DEVICE u32 inbox_at(u32 tray, u32 owner, u32 token) const {
    const u32 line = (tray - owner) * p_.out.share.value + token;
    return shared_base() + p_.tiling.inbox_at + (line * p_.out.chunks.value + chunk_) * u32{sizeof(float4)};
  }

  THINMM_DEVICE void exchange() const {
    cluster_wait();
    const u32 tokens = place_.tokens(p_);
    // Each CTA starts after its own share, so that they do not all send to the same peer at once.
#pragma unroll 1
    for (u32 i = share_.end + token_; i < tokens + share_.begin; i += p_.out.token_stride) {
      const u32 token = i < tokens ? i : i - tokens;
      const u32 owner = divide(token, p_.out.share);
      const u32 tray = place_.rank - (place_.rank > owner ? 1 : 0);
      send_to_peer(owner, inbox_at(tray, owner, token), sum_of_planes(token), inbox_barrier(p_));
    }
    // Every thread waits, so this CTA's shared memory outlives what is sent to it.
    wait_for_peers(inbox_barrier(p_));
  }

  [[nodiscard]] THINMM_DEVICE float4 sum_of_ranks(u32 token, float4 own) const {
    const u32 first = inbox_at(0, place_.rank, token);
    const u32 tray_bytes = p_.out.share.value * p_.out.chunks.value * sizeof(float4);
    float4 sum{};
#pragma unroll 2
    for (u32 tray = 0; tray + 1 < p_.tiling.split; ++tray) {
      if (tray == place_.rank) add(sum, own);
      add(sum, shared<float4>(first + tray * tray_bytes));
    }
    if (place_.rank + 1 == p_.tiling.split) add(sum, own);
    return sum;
  }

  [[nodiscard]] THINMM_DEVICE float4 load_bias() const {
    const auto element = [&](int i) {
      if ((stored_ >> i & 1) == 0) return 0.0F;
      return p_.f32 != 0 ? reinterpret_cast<const float*>(p_.bias)[column_ + i]
                         : format::to_float(reinterpret_cast<const std::uint16_t*>(p_.bias)[column_ + i]);
    };
    return {element(0), element(1), element(2), element(3)};
  }

  THINMM_DEVICE void store(float4 sum) const {
    __builtin_assume(__isGlobal(y_));
    if (stored_ != 0xf || p_.aligned == 0) {
      store_by_element(sum);
    } else if (p_.f32 != 0) {
      *reinterpret_cast<float4*>(y_) = sum;
    } else {
      *reinterpret_cast<uint2*>(y_) = {rounded(sum.x, sum.y), rounded(sum.z, sum.w)};
    }
  }

  THINMM_DEVICE void store_by_element(float4 sums) const {
#pragma unroll 1
    for (int i = 0; i < 4; ++i, sums = {sums.y, sums.z, sums.w, 0}) {
      if ((stored_ >> i & 1) == 0) continue;
      if (p_.f32 != 0) {
        reinterpret_cast<float*>(y_)[i] = sums.x;
      } else {
        reinterpret_cast<__nv_bfloat16*>(y_)[i] = __float2bfloat16_rn(sums.x);
      }
    }
  }

  static THINMM_DEVICE u32 rounded(float first, float second) {
    u32 pair = 0;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
  }

  const Params& p_;
  const Place& place_;
  Share share_;
  u32 chunk_;
  u32 token_;   // the first, counted from the start of a range
  u32 stored_;  // a bit for each of the chunk's columns that this CTA writes
  int column_;
  char* y_;
};

}  // namespace thinmm::sm90
