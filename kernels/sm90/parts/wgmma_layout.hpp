// The shared memory of the packed and the plain kernel; pipeline.cuh draws it.
#pragma once

#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

// Two CTAs share out K, and each finishes the tokens of one of its two warpgroups. Other clusters share out the width.
constexpr bool is_paired(const Config& c) { return c.kernel == Kernel::kPlain && c.across == 2 && c.split == 2; }

// Usually a group's two rings have one depth and one set of barriers. With many tokens on packed weights, a stage of x
// is much larger than one of W and comes sooner, from L2. The rings are then `apart`, and x moves in half stages.
struct WgmmaLayout {
  bool apart;
  int x_parts;    // slots that a stage takes
  int blocks;     // of 8 along the width: a thread has four sums of each
  int share;      // blocks that each CTA of a cluster finishes
  int finishers;  // threads that do so
  // In a group's rings.
  Region x_slots;
  Region w_slots;
  // In the CTA.
  Region rings;
  Region inbox;
  Region inbox_barrier;
  Region full_barriers;
  Region empty_barriers;

  constexpr explicit WgmmaLayout(const Config& c)
      : apart(c.kernel == Kernel::kPacked && c.width > 64),
        x_parts(apart ? 2 : 1),
        blocks(c.width / 8),
        share(is_paired(c) ? blocks : ceil_div(blocks, c.split)),
        finishers((is_paired(c) ? 1 : c.across) * kWarpgroup) {
    constexpr int kMostSlots = 14;
    constexpr int kEnoughPackedBytes = 110 * 1024;  // to cover DRAM's latency
    const bool plain = c.kernel == Kernel::kPlain;
    const int x_bytes = c.tokens() * c.stage_columns() * 2 / x_parts;
    const int w_bytes = plain ? c.rows() * kLineBytes : c.rows() / format::kTileRows * kPackedTileBytes;
    const int partial_bytes = share * finishers * 16;
    const int room =
        (kSharedBytes - (c.split - 1) * partial_bytes - kSwizzleBytes) / c.along / kSwizzleBytes * kSwizzleBytes;
    const int enough = plain ? kMostSlots : std::max(kEnoughPackedBytes / w_bytes / c.along, 3);
    const int w_depth = apart ? (c.along > 1 ? 2 : 3) : std::min(room / (x_bytes + w_bytes), enough);
    const int x_depth = apart ? std::min((room - w_depth * w_bytes) / (2 * x_bytes), 4 / c.along) * 2 : w_depth;
    x_slots = {0, x_depth, x_bytes};
    w_slots = x_slots.followed_by(w_depth, w_bytes);
    rings = {0, c.along, round_up(w_slots.end(), kSwizzleBytes)};
    inbox = rings.followed_by(c.split - 1, partial_bytes);
    inbox_barrier = inbox.followed_by(1, kBarrierBytes);
    full_barriers = inbox_barrier.followed_by(c.along * (x_depth + (apart ? w_depth : 0)), kBarrierBytes);
    empty_barriers = full_barriers.followed_by(full_barriers.count, kBarrierBytes);
  }

  [[nodiscard]] constexpr int bytes() const { return empty_barriers.end(); }
  [[nodiscard]] constexpr RingLayout x_ring() const {
    return {x_slots, full_barriers.at, empty_barriers.at, rings.pitch};
  }
  [[nodiscard]] constexpr RingLayout w_ring() const {
    const int after_x = apart ? rings.count * x_slots.count * kBarrierBytes : 0;
    return {w_slots, full_barriers.at + after_x, empty_barriers.at + after_x, rings.pitch};
  }
};

}  // namespace thinmm::sm90
