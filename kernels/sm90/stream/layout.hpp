// The stream kernel's shared memory; kernel.cuh draws it.
#pragma once

#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

struct StreamLayout {
  // In a slot.
  Region x_halves;
  Region tiles;
  Region records;
  // In a ring, which becomes its group's plane of sums. An odd number of 32 bytes spreads the tokens over the banks.
  Region slots;
  Region plane_tokens;
  // In the CTA.
  int share;  // tokens that each CTA of a cluster finishes
  Region rings;
  Region inbox;
  Region barrier;

  constexpr explicit StreamLayout(const Config& c)
      : x_halves{0, 2, c.width * kLineBytes},
        tiles(x_halves.followed_by(c.rows() / format::kTileRows, kTileBytes)),
        records(tiles.followed_by(tiles.count, kRecordsBytes)),
        // Few groups would leave too little in flight while one of them multiplies.
        slots{0, c.across >= 3 && tiles.count * c.along < 32 ? 3 : 2, round_up(records.end(), kLineBytes)},
        plane_tokens{0, c.width, (tiles.count | 1) * kTilePairs * 8},
        share(ceil_div(c.width, c.split)),
        rings{0, c.along, slots.end()},
        inbox(rings.followed_by(c.split > 1 ? c.split * share * tiles.count * kTilePairs : 0, 8)),
        barrier(inbox.followed_by(1, kBarrierBytes)) {}

  [[nodiscard]] constexpr int bytes() const { return barrier.end(); }
};

}  // namespace thinmm::sm90
