// From partial sums to y, for every Hopper kernel.
//
// Each group that shares K leaves a plane of FP32 sums, [token][column], at the start of shared memory. A CTA adds its
// planes in order. In a cluster each CTA then finishes a share of the tile: it receives the others' sums of that share
// in an inbox and adds them by rank. No order depends on timing, on the token or on who finishes the chunk.
#pragma once

#include <cuda_bf16.h>

#include "format/bf16.hpp"
#include "sm90/place.cuh"

namespace thinmm::sm90 {

class Epilogue {
 public:
  THINMM_DEVICE Epilogue(const Params& p, const Place& place) : p_(p), place_(place) {}

  // Called by every thread at the start, `leader` being true in one. Peers may send once all have arrived.
  THINMM_DEVICE void open_inbox(bool leader) const {
    if (p_.tiling.split == 1) return;
    if (leader) {
      init_barrier(inbox_barrier(), 1);
      arrive_expecting(inbox_barrier(), (p_.tiling.split - 1) * (share_end() - share_begin()) * sizeof(float4));
      publish_barriers();
    }
    __syncwarp();
    cluster_arrive();
  }

  // The sums of two neighbouring rows of terms, the first even, for one token.
  THINMM_DEVICE void stage_rows(u32 plane, u32 token, u32 row, float first, float second) const {
    if (token >= p_.out.tokens) return;
    if (p_.out.pairs != 0) {
      shared<float>(token_at(plane, token) + row * 2) = first + second;
    } else {
      shared<float2>(token_at(plane, token) + row * 4) = {first, second};
    }
  }

  [[nodiscard]] THINMM_DEVICE u32 token_at(u32 plane, u32 token) const {
    return shared_base() + plane * p_.out.plane_bytes + token * p_.out.pitch;
  }

  // Called by the `threads` that staged the planes, which meet at the named barrier.
  THINMM_DEVICE void finish(u32 thread, u32 threads, u32 barrier) const {
    if (p_.tiling.split == 1) {
      sync_threads(barrier, threads);
#pragma unroll 2
      for (u32 chunk = thread; chunk < p_.out.chunks; chunk += threads) store(chunk, sum_of_planes(chunk));
      return;
    }
    cluster_wait();
    sync_threads(barrier, threads);
    send_other_shares(thread, threads);
    // Thread 0 always waits, so this CTA's shared memory outlives what is sent to it.
    if (thread == 0 || share_begin() + thread < share_end()) wait_for_peers(inbox_barrier());
#pragma unroll 1
    for (u32 chunk = share_begin() + thread; chunk < share_end(); chunk += threads) store(chunk, sum_of_ranks(chunk));
  }

 private:
  static THINMM_DEVICE u32 divide(u32 value, Divisor by) { return __umulhi(value * 2, by.inverse); }

  static THINMM_DEVICE void add(float4& sum, float4 part) {
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }

  [[nodiscard]] THINMM_DEVICE u32 inbox_barrier() const { return shared_base() + p_.tiling.barriers_at; }
  [[nodiscard]] THINMM_DEVICE u32 share_begin() const { return min(place_.rank * p_.out.share.value, p_.out.chunks); }
  [[nodiscard]] THINMM_DEVICE u32 share_end() const { return min(share_begin() + p_.out.share.value, p_.out.chunks); }

  [[nodiscard]] THINMM_DEVICE u32 inbox_at(u32 sender, u32 owner, u32 chunk) const {
    const u32 tray = sender - (sender > owner ? 1 : 0);
    return shared_base() + p_.tiling.inbox_at + ((tray - owner) * p_.out.share.value + chunk) * u32{sizeof(float4)};
  }

  [[nodiscard]] THINMM_DEVICE float4 sum_of_planes(u32 chunk) const {
    const u32 token = divide(chunk, p_.out.chunks_per_token);
    u32 address = token_at(0, token) + (chunk - token * p_.out.chunks_per_token.value) * sizeof(float4);
    float4 sum = shared<float4>(address);
    // Loads go in batches, because their latency is a visible part of a kernel that takes 4 us.
    constexpr u32 kBatch = 7;
#pragma unroll 1
    for (u32 first = 1; first < p_.tiling.along; first += kBatch) {
      float4 parts[kBatch];
#pragma unroll
      for (u32 i = 0; i < kBatch; ++i) {
        address += p_.out.plane_bytes;
        parts[i] = first + i < p_.tiling.along ? shared<float4>(address) : float4{};
      }
#pragma unroll
      for (const float4& part : parts) add(sum, part);
    }
    return sum;
  }

  THINMM_DEVICE void send_other_shares(u32 thread, u32 threads) const {
    const u32 own = share_end() - share_begin();
    // Each CTA starts after its own share, so that they do not all send to the same peer at once.
#pragma unroll 1
    for (u32 i = thread; i < p_.out.chunks - own; i += threads) {
      const u32 chunk = share_end() + i - (share_end() + i >= p_.out.chunks ? p_.out.chunks : 0);
      const u32 owner = divide(chunk, p_.out.share);
      send_to_peer(owner, inbox_at(place_.rank, owner, chunk), sum_of_planes(chunk), inbox_barrier());
    }
  }

  [[nodiscard]] THINMM_DEVICE float4 sum_of_ranks(u32 chunk) const {
    const float4 own = sum_of_planes(chunk);
    const auto part = [&](u32 rank) {
      return rank == place_.rank ? own : shared<float4>(inbox_at(rank, place_.rank, chunk));
    };
    float4 sum = part(0);
    add(sum, part(1));
#pragma unroll 2
    for (u32 rank = 2; rank < p_.tiling.split; ++rank) add(sum, part(rank));
    return sum;
  }

  THINMM_DEVICE void store(u32 chunk, float4 sum) const {
    const u32 tile_token = divide(chunk, p_.out.chunks_per_token);
    const u32 token = place_.first_token + tile_token;
    const int column =
        place_.first_column(p_) + static_cast<int>(chunk - tile_token * p_.out.chunks_per_token.value) * 4;
    if (token >= p_.m) return;
    char* row = p_.y + token * p_.y_pitch;
    if (p_.aligned == 0 || column < 0 || column + 4 > p_.rows) return store_by_element(row, column, sum);
    if (p_.bias != nullptr) add(sum, {bias(column), bias(column + 1), bias(column + 2), bias(column + 3)});
    if (p_.f32 != 0) {
      *reinterpret_cast<float4*>(reinterpret_cast<float*>(row) + column) = sum;
    } else {
      *reinterpret_cast<uint2*>(reinterpret_cast<__nv_bfloat16*>(row) + column) = {rounded(sum.x, sum.y),
                                                                                   rounded(sum.z, sum.w)};
    }
  }

  THINMM_DEVICE void store_by_element(char* row, int first_column, float4 sums) const {
#pragma unroll 1
    for (int column = first_column; column < min(first_column + 4, p_.rows); ++column) {
      if (column >= 0) {
        const float sum = p_.bias != nullptr ? sums.x + bias(column) : sums.x;
        if (p_.f32 != 0) {
          reinterpret_cast<float*>(row)[column] = sum;
        } else {
          reinterpret_cast<__nv_bfloat16*>(row)[column] = __float2bfloat16_rn(sum);
        }
      }
      sums = {sums.y, sums.z, sums.w, 0};
    }
  }

  [[nodiscard]] THINMM_DEVICE float bias(int column) const {
    return p_.f32 != 0 ? reinterpret_cast<const float*>(p_.bias)[column]
                       : format::to_float(reinterpret_cast<const std::uint16_t*>(p_.bias)[column]);
  }

  static THINMM_DEVICE u32 rounded(float first, float second) {
    u32 pair = 0;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
  }

  const Params& p_;
  const Place& place_;
};

}  // namespace thinmm::sm90
