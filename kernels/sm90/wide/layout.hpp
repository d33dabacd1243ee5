// The wide kernel's shared memory; kernel.cuh draws it.
#pragma once

#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

// Sums leave the registers in strips of tokens, two strips in a pass.
constexpr int kStripTokens = 16;
constexpr int kPassStrips = 2;
constexpr int kStripBytes = kStripTokens * kLineBytes;  // of one warpgroup's part of y

// A tensor map's box has at most 256 rows. The second starts at a multiple of 8, as the swizzle repeats after that.
constexpr int x_boxes(int width) { return width <= 256 ? 1 : 2; }
constexpr std::uint32_t x_box_tokens(int width, std::uint32_t tokens) {
  return x_boxes(width) == 1 ? tokens : round_up(tokens, 16U) / 2;
}

// A block is a thread's four sums for 8 tokens. Its registers hold so many, of both sets together, beside one operand.
constexpr int kMostHeldBlocks = 44;
constexpr int kBlocksOfAnOperand = 4;
constexpr int kWarpgroupBlockBytes = kWgmmaRows * 8 * 4;

struct WideLayout {
  int halves;    // of a stage, in one batch of wgmma and in one slot of x
  int operands;  // batches that a lane can hold
  int strips;
  // A thread's blocks of the second set of sums: in registers, and in its warpgroup's outboxes, which are idle until
  // the job ends. The rest are in `totals`.
  int held_blocks = 0;
  int boxed_blocks = 0;
  Region outboxes;
  RingLayout x;
  RingLayout w;
  Region totals;  // each item is one block of every thread
  Region inbox_barrier;

  constexpr explicit WideLayout(const Config& c)
      // As the registers allow.
      : halves(c.sets * c.width <= (c.across < 3 ? 176 : 144) ? 2 : 1),
        operands(c.across < 3 && c.width <= (c.sets > 1 ? 240 : 288) ? 2 : 1),
        strips(c.width / kStripTokens) {
    constexpr int kMostSlots = 10;
    constexpr int kPassBytes = kPassStrips * kStripBytes;
    const int x_bytes = halves * c.width * kLineBytes;
    const int w_bytes = c.rows() / format::kTileRows * kPackedTileBytes;
    const int blocks = (c.sets - 1) * c.width / 8;
    held_blocks = std::min(blocks, kMostHeldBlocks - (operands - 1) * kBlocksOfAnOperand - blocks);
    boxed_blocks = std::min(blocks - held_blocks, 2 * kPassBytes / kWarpgroupBlockBytes);
    const int stored_blocks = blocks - held_blocks - boxed_blocks;
    const int block_bytes = c.across * kWarpgroupBlockBytes;
    int room = kSharedBytes - 512 - 2 * c.across * kPassBytes - stored_blocks * block_bytes;
    int w_depth = 2;
    // Two stages of x, which the widest jobs have no room for.
    int x_depth = std::min(2 * (2 / halves), (room - w_depth * w_bytes) / x_bytes);
    room -= x_depth * x_bytes + w_depth * w_bytes;
    // The ring that holds less of K grows; W comes from further away, so it does in a tie.
    for (;;) {
      const bool x_fits = x_bytes <= room && x_depth < kMostSlots;
      const bool w_fits = w_bytes <= room && w_depth < kMostSlots;
      if (!x_fits && !w_fits) break;
      if (w_fits && (!x_fits || 2 * w_depth <= x_depth * halves)) {
        ++w_depth;
        room -= w_bytes;
      } else {
        ++x_depth;
        room -= x_bytes;
      }
    }
    // At most one for each warp.
    outboxes = {0, c.across * std::min(2 + room / (c.across * kPassBytes), 4), kPassBytes};
    const auto ring_at = [](Region slots, int at) { return RingLayout{slots, at, at + slots.count * kBarrierBytes}; };
    const Region x_slots = outboxes.followed_by(x_depth, x_bytes);
    const Region w_slots = x_slots.followed_by(w_depth, w_bytes);
    totals = w_slots.followed_by(stored_blocks, block_bytes);
    x = ring_at(x_slots, totals.end());
    w = ring_at(w_slots, x.empty_at + x_depth * kBarrierBytes);
    inbox_barrier = {w.empty_at + w_depth * kBarrierBytes, 1, kBarrierBytes};
  }

  [[nodiscard]] constexpr int bytes() const { return inbox_barrier.end(); }

  // A cluster's sums of a shared job meet in the rings and the totals, which are free by then.
  [[nodiscard]] constexpr bool has_room_for_inbox(const Config& c) const {
    const int strip_sums_bytes = kStripTokens * c.rows() * 4;
    return round_up(strips, c.split) * strip_sums_bytes <= totals.end() - x.slots.at;
  }
};

}  // namespace thinmm::sm90
