// The wide kernel's shared memory; wide_kernel.cuh draws it.
#pragma once

#include "sm90/shared_layout.hpp"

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

struct WideLayout {
  int halves;    // of a stage, in one batch of wgmma and in one slot of x
  int operands;  // batches that a lane can hold
  int strips;
  Region records;  // in a slot of W, after the tiles
  Region outboxes;
  Region x_slots;
  Region w_slots;
  Region x_full;
  Region x_empty;
  Region w_full;
  Region w_empty;
  Region inbox_barrier;

  constexpr explicit WideLayout(const Config& c)
      // As the registers allow.
      : halves(c.width <= (c.across < 3 ? 176 : 144) ? 2 : 1),
        operands(c.across < 3 && c.width <= 288 ? 2 : 1),
        strips(c.width / kStripTokens),
        records(Region{0, c.rows() / format::kTileRows, kTileBytes}.followed_by(c.rows() / format::kTileRows,
                                                                                kRecordsBytes)) {
    constexpr int kMostSlots = 10;
    constexpr int kPassBytes = kPassStrips * kStripBytes;
    const int x_bytes = halves * c.width * kLineBytes;
    int room = kSharedBytes - 512 - 2 * c.across * kPassBytes;
    int w_depth = 2;
    // Two stages of x, which the widest jobs have no room for.
    int x_depth = std::min(2 * (2 / halves), (room - w_depth * records.end()) / x_bytes);
    room -= x_depth * x_bytes + w_depth * records.end();
    // The ring that holds less of K grows; W comes from further away, so it does in a tie.
    for (;;) {
      const bool x_fits = x_bytes <= room && x_depth < kMostSlots;
      const bool w_fits = records.end() <= room && w_depth < kMostSlots;
      if (!x_fits && !w_fits) break;
      if (w_fits && (!x_fits || 2 * w_depth <= x_depth * halves)) {
        ++w_depth;
        room -= records.end();
      } else {
        ++x_depth;
        room -= x_bytes;
      }
    }
    // At most one for each warp.
    outboxes = {0, c.across * std::min(2 + room / (c.across * kPassBytes), 4), kPassBytes};
    x_slots = outboxes.followed_by(x_depth, x_bytes);
    w_slots = x_slots.followed_by(w_depth, records.end());
    x_full = w_slots.followed_by(x_depth, kBarrierBytes);
    x_empty = x_full.followed_by(x_depth, kBarrierBytes);
    w_full = x_empty.followed_by(w_depth, kBarrierBytes);
    w_empty = w_full.followed_by(w_depth, kBarrierBytes);
    inbox_barrier = w_empty.followed_by(1, kBarrierBytes);
  }

  [[nodiscard]] constexpr int bytes() const { return inbox_barrier.end(); }

  // A cluster's sums of a shared job meet in the rings, which are free by then: a tray for each CTA.
  [[nodiscard]] constexpr bool has_room_for_inbox(const Config& c) const {
    const int strip_sums_bytes = kStripTokens * c.rows() * 4;
    return round_up(strips, c.split) * strip_sums_bytes <= w_slots.end() - x_slots.at;
  }
};

}  // namespace thinmm::sm90
