// How the CTAs of a cluster add up a job that they share.
//
// They own its strips of 16 tokens in turn. Each sends its partial sums to the owner's inbox, where they are added by
// rank. A thread has the same cells in every inbox, so it needs no barrier for what it leaves in its own.
#pragma once

#include "sm90/parts/epilogue.cuh"
#include "sm90/wide/sums.cuh"

namespace thinmm::sm90 {

// A thread's sums of two strips, as WideSums::block() gives them.
constexpr int kPassBlocks = 2 * kPassStrips;
using Pass = float4[kPassBlocks];

template <Config kConfig>
class WideInbox {
 public:
  static THINMM_DEVICE u32 barrier() { return shared_base() + kLayout.inbox_barrier.at; }

  static THINMM_DEVICE void exchange(const Job& job, const JobGrid& grid, u32 thread, const WideSums<kConfig>& sums) {
    cluster_arrive();
    if (thread == 0) {
      const u32 last_strip = job.rank + (grid.owned_strips - 1) * job.sharers;
      const u32 owned = grid.owned_strips - (last_strip < kLayout.strips ? 0 : 1);
      arrive_expecting(barrier(), (job.sharers - 1) * owned * 2 * kBlockBytes);
    }
    cluster_wait();  // every CTA is done with its rings
    u32 owner = 0;
    u32 to = cell(thread, job.rank * grid.owned_strips);
#pragma unroll
    for (int strip = 0; strip < kLayout.strips; ++strip) {
      if (owner == job.rank) {
        shared<float4>(to) = sums.block(2 * strip);
        shared<float4>(to + kBlockBytes) = sums.block(2 * strip + 1);
      } else {
        send_to_peer(owner, to, sums.block(2 * strip), barrier());
        send_to_peer(owner, to + kBlockBytes, sums.block(2 * strip + 1), barrier());
      }
      if (++owner != job.sharers) continue;
      owner = 0;
      to += 2 * kBlockBytes;
    }
    // Every thread waits, so this CTA's shared memory outlives what is sent to it.
    wait_for_peers(barrier());
  }

  static THINMM_DEVICE void add_partials(const JobGrid& grid, u32 thread, u32 pass, bool has_second, Pass& blocks) {
    const u32 rank_bytes = grid.owned_strips * 2 * kBlockBytes;
    const u32 first = cell(thread, pass * kPassStrips);
    const auto read = [&](u32 rank, int i) {
      return shared<float4>(first + rank * rank_bytes + (has_second ? i : i % 2) * kBlockBytes);
    };
#pragma unroll
    for (int i = 0; i < kPassBlocks; ++i) {
      blocks[i] = read(0, i);
      add(blocks[i], read(1, i));
    }
#pragma unroll 1
    for (u32 rank = 2; rank < grid.split; ++rank) {
#pragma unroll
      for (int i = 0; i < kPassBlocks; ++i) add(blocks[i], read(rank, i));
    }
  }

 private:
  static constexpr WideLayout kLayout{kConfig};
  static constexpr u32 kBlockBytes = kConfig.across * kWarpgroup * sizeof(float4);

  static THINMM_DEVICE u32 cell(u32 thread, u32 strip) {
    return shared_base() + kLayout.x.slots.at + strip * 2 * kBlockBytes + thread * u32{sizeof(float4)};
  }
};

}  // namespace thinmm::sm90
