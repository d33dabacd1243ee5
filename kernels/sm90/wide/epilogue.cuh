// From the wide kernel's sums to y, in passes of two strips of 16 tokens.
//
// A warpgroup rounds a pass into one of its outboxes, [token][64 rows] and swizzled, and the copy engine stores that
// while the work goes on. The n-th outbox is the n-th warp's to send, so that no warp holds up every pass.
#pragma once

#include "sm90/wide/inbox.cuh"

namespace thinmm::sm90 {

template <Config kConfig, EpiloguePolicy Policy>
class WideEpilogue {
 public:
  THINMM_DEVICE WideEpilogue(const Params& p, const JobGrid& grid, const CUtensorMap& y_map, u32 warp)
      : p_(p), grid_(grid), y_map_(y_map), warp_(warp) {}

  THINMM_DEVICE void finish(const Job& job, const WideSums<kConfig>& sums) {
    // Anew for each job, or all that follows from it would take up registers during the products.
    thread_ = kept(threadIdx.x - kWarpgroup);
    const Place place(job.first_tile, job.first_token, static_cast<int>(job.tokens));
    const auto fetched = Policy::fetch(p_, place, pair());
    if (job.sharers == 1 && p_.out.by_tiles && !Policy::folds(p_)) [[likely]] {
      store_from_registers(job, fetched, sums);
    } else {
      store_in_a_loop(job, place, fetched, sums);
    }
  }

  // Between their use for y and for a second set of sums, either way.
  THINMM_DEVICE void hand_over_outboxes() const {
    if constexpr (kLayout.boxed_blocks == 0) return;
    drain();
    sync_threads(kFirstBarrier + warp_ / 4, kWarpgroup);
  }

  // The outboxes must outlive the stores that read them.
  static THINMM_DEVICE void drain() { wait_for_stores<0>(); }

 private:
  static constexpr WideLayout kLayout{kConfig};
  static constexpr int kPasses = ceil_div(kLayout.strips, kPassStrips);
  static constexpr u32 kOutboxes = kLayout.outboxes.count / kConfig.across;  // of a warpgroup
  static constexpr u32 kFirstBarrier = 1;                                    // followed by the other warpgroups'

  [[nodiscard]] THINMM_DEVICE int pair() const { return static_cast<int>(thread_ / 4); }
  [[nodiscard]] THINMM_DEVICE u32 first_token() const { return thread_ % 4 * 2; }  // in a block

  // A last pass of one strip repeats a block.
  static THINMM_DEVICE float4 block_of(const WideSums<kConfig>& sums, int pass, int i) {
    return sums.block(min(pass * kPassBlocks + i, kConfig.width / 8 - 1));
  }

  THINMM_DEVICE void store_from_registers(const Job& job, const auto& fetched, const WideSums<kConfig>& sums) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const u32 token = pass * kPassStrips * kStripTokens;
      if (token >= job.tokens) break;
      Pass blocks;
#pragma unroll
      for (int i = 0; i < kPassBlocks; ++i) blocks[i] = finished<Policy>(block_of(sums, pass, i), fetched);
      send(job, token, pass * kPassStrips + 1 < kLayout.strips ? kStripTokens : 0, false, blocks);
    }
  }

  // For shared jobs, FP32 and any alignment.
  THINMM_DEVICE void store_in_a_loop(const Job& job, const Place& place, const auto& fetched,
                                     const WideSums<kConfig>& sums) {
    if (job.sharers > 1) WideInbox<kConfig>::exchange(job, grid_, thread_, sums);
    const u32 strip_step = job.sharers * kStripTokens;
#pragma unroll 1
    for (u32 pass = 0, token = job.rank * kStripTokens; token < job.tokens; ++pass, token += kPassStrips * strip_step) {
      const bool has_second = token + strip_step < job.tokens;
      Pass blocks;
      if (job.sharers > 1) [[likely]] {
        WideInbox<kConfig>::add_partials(grid_, thread_, pass, has_second, blocks);
      } else {
        pick<0>(pass, sums, blocks);
      }
#pragma unroll
      for (float4& block : blocks) {
        if (Policy::folds(p_)) block = {folded(block).x, 0, folded(block).y, 0};
        block = finished<Policy>(block, fetched);
      }
      if (p_.out.by_tiles) [[likely]] {
        send(job, token, has_second ? strip_step : 0, Policy::folds(p_), blocks);
      } else {
        store_slowly(place, token, strip_step, blocks);
      }
    }
  }

  // Registers cannot be indexed, so there is a branch for each pass. In PTX, or the compiler would make an index of it.
  template <int kPass>
  static THINMM_DEVICE void pick(u32 pass, const WideSums<kConfig>& sums, Pass& blocks) {
    if (kPass + 1 == kPasses || pass == kPass) {
#pragma unroll
      for (int i = 0; i < kPassBlocks; ++i) {
        const float4 block = block_of(sums, kPass, i);
        asm volatile("mov.f32 %0, %4; mov.f32 %1, %5; mov.f32 %2, %6; mov.f32 %3, %7;"
                     : "=&f"(blocks[i].x), "=&f"(blocks[i].y), "=&f"(blocks[i].z), "=&f"(blocks[i].w)
                     : "f"(block.x), "f"(block.y), "f"(block.z), "f"(block.w));
      }
    } else if constexpr (kPass + 1 < kPasses) {
      pick<kPass + 1>(pass, sums, blocks);
    }
  }

  // `to_second` is the tokens between the strips, or 0 for only one.
  THINMM_DEVICE void send(const Job& job, u32 token, u32 to_second, bool is_folded, const Pass& blocks) {
    const u32 outbox = shared_base() + (warp_ / 4 * kOutboxes + outbox_) * kLayout.outboxes.pitch;
    const u32 word = thread_ % kWarpgroup / 4;
#pragma unroll
    for (u32 second = 0; second < 2; ++second) {
      const u32 line = first_token() + second;
      const u32 to = outbox + line * kLineBytes + (word / 4 ^ line) * 16 + word % 4 * 4;
#pragma unroll
      for (int i = 0; i < kPassBlocks; ++i) {
        shared<u32>(to + i * 8 * kLineBytes) = Policy::word_of(of_token(blocks[i], second), is_folded);
      }
    }
    fence_for_copy_engine();
    const bool is_sender = warp_ % 4 == outbox_;
    if (++outbox_ == kOutboxes) outbox_ = 0;
    // One barrier says both that this outbox is full and that the next is empty.
    if (warp_ % 4 == outbox_) wait_for_stores<0>();
    sync_threads(kFirstBarrier + warp_ / 4, kWarpgroup);
    if (!is_sender) return;
    const u32 column = (job.first_tile - p_.tiling.first_tile) * format::kTileRows + warp_ / 4 * kWgmmaRows;
    if (elect_one()) {
      store_box(y_map_, column, job.first_token + token, outbox);
      if (to_second != 0) store_box(y_map_, column, job.first_token + token + to_second, outbox + kStripBytes);
      commit_stores();
    }
    __syncwarp();
  }

  THINMM_DEVICE void store_slowly(const Place& place, u32 token, u32 to_second, const Pass& blocks) const {
#pragma unroll
    for (int i = 0; i < 2 * kPassBlocks; ++i) {
      Policy::store_anywhere(p_, place,
                             static_cast<int>(token + i / 4 * to_second + i / 2 % 2 * 8 + first_token() + i % 2),
                             pair(), of_token(blocks[i / 2], i % 2));
    }
  }

  const Params& p_;
  const JobGrid& grid_;
  const CUtensorMap& y_map_;
  u32 warp_;  // these two among those that multiply
  u32 thread_ = 0;
  u32 outbox_ = 0;
};

}  // namespace thinmm::sm90
