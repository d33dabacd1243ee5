// From the stream kernel's planes of sums to y.
//
// A CTA adds its groups' planes in a fixed tree. In a cluster each CTA then finishes a share of the tokens: it receives
// every rank's sums for them in an inbox, and adds them by rank. No order depends on timing or on the token.
#pragma once

#include "sm90/parts/epilogue.cuh"
#include "sm90/stream/loader.cuh"

namespace thinmm::sm90 {

// A thread takes one pair of rows, for every kStride-th token.
template <Config kConfig, EpiloguePolicy Policy>
class StreamEpilogue {
 public:
  // Runs while the first loads are in flight.
  THINMM_DEVICE StreamEpilogue(const Params& p, const Place& place, u32 thread)
      : p_(p),
        place_(place),
        token_(static_cast<int>(thread / kPairs)),
        pair_(static_cast<int>(thread % kPairs)),
        plane_(kept(shared_base() + token_ * kLayout.plane_tokens.pitch + pair_ * 8)),
        cursor_(p, place, first_token() + token_, pair_, true),
        fetched_(Policy::fetch(p, place, pair_)) {
    if constexpr (kConfig.split > 1) {
      if (thread == 0) {
        init_barrier(barrier(), 1);
        publish_barriers();
      }
      __syncwarp();
      cluster_arrive();
    }
  }

  // Called by every thread, once it has written its part of a plane.
  THINMM_DEVICE void finish() const {
    if constexpr (kConfig.split > 1) cluster_wait();
    if constexpr (kConfig.across > 1 && kConfig.along > 1) {
      join_groups(0, kCtaThreads);
    } else {
      __syncthreads();
    }
    if constexpr (kConfig.split == 1) {
      for_each_token(kConfig.width, [&](int further) { store(further, sum_of_planes(further)); });
    } else {
      if (token_ == 0 && pair_ == 0) {
        const int tokens = max(min(kLayout.share, kConfig.width - first_token()), 0);
        arrive_expecting(barrier(), kConfig.split * tokens * kPairs * 8);
      }
      for_each_token(kConfig.width, [&](int further) {
        const int token = token_ + further;
        send_to_peer(token / kLayout.share, inbox(place_.rank, token % kLayout.share), sum_of_planes(further),
                     barrier());
      });
      // Every thread waits, so this CTA's shared memory outlives what is sent to it.
      wait_for_peers(barrier());
      for_each_token(kLayout.share, [&](int further) { store(further, sum_of_ranks(token_ + further)); });
    }
  }

 private:
  static constexpr StreamLayout kLayout{kConfig};
  static constexpr int kPairs = kLayout.tiles.count * kTilePairs;
  static constexpr int kCtaThreads = kConfig.threads();
  static constexpr int kStride = kCtaThreads / kPairs;

  static THINMM_DEVICE u32 barrier() { return shared_base() + kLayout.barrier.at; }
  [[nodiscard]] THINMM_DEVICE int first_token() const { return static_cast<int>(place_.rank) * kLayout.share; }

  [[nodiscard]] THINMM_DEVICE u32 inbox(u32 rank, int token) const {
    return shared_base() + kLayout.inbox.at + ((rank * kLayout.share + token) * kPairs + pair_) * 8;
  }

  template <class Visit>
  THINMM_DEVICE void for_each_token(int tokens, Visit visit) const {
#pragma unroll
    for (int further = 0; further < kConfig.width; further += kStride) {
      if (token_ < kStride && token_ + further < tokens) visit(further);
    }
  }

  [[nodiscard]] THINMM_DEVICE float2 sum_of_planes(int further) const {
    float2 parts[kConfig.along];
#pragma unroll
    for (int group = 0; group < kConfig.along; ++group) {
      parts[group] = shared<float2>(plane_ + group * kLayout.rings.pitch + further * kLayout.plane_tokens.pitch);
    }
#pragma unroll
    for (int distance = 1; distance < kConfig.along; distance *= 2) {
#pragma unroll
      for (int i = 0; i + distance < kConfig.along; i += 2 * distance) add(parts[i], parts[i + distance]);
    }
    return parts[0];
  }

  [[nodiscard]] THINMM_DEVICE float2 sum_of_ranks(int token) const {
    float2 sum = shared<float2>(inbox(0, token));
#pragma unroll
    for (int rank = 1; rank < kConfig.split; ++rank) add(sum, shared<float2>(inbox(rank, token)));
    return sum;
  }

  THINMM_DEVICE void store(int further, float2 sum) const {
    if (Policy::folds(p_)) sum.x += sum.y;
    sum = Policy::finish(sum, fetched_);
    if (p_.out.by_tiles) {
      cursor_.store(further, 0, Policy::word_of(sum, Policy::folds(p_)));
    } else {
      Policy::store_anywhere(p_, place_, first_token() + token_ + further, pair_, sum);
    }
  }

  const Params& p_;
  const Place& place_;
  int token_;
  int pair_;
  u32 plane_;
  Cursor cursor_;
  decltype(Policy::fetch(p_, place_, 0)) fetched_;
};

}  // namespace thinmm::sm90
