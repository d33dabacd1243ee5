// What the kernels' layouts of shared memory are made of. The host reads the same layouts to launch them.
#pragma once

#include <algorithm>

#include "plan/config.hpp"

namespace thinmm::sm90 {

constexpr int kSharedBytes = 227 * 1024;  // the most that Hopper gives a CTA
constexpr int kLineBytes = 128;
constexpr int kSwizzleBytes = 1024;
constexpr int kBarrierBytes = 8;
constexpr int kTileBytes = sizeof(format::Tile);
constexpr int kRecordsBytes = sizeof(format::Records);
constexpr int kPackedTileBytes = kTileBytes + kRecordsBytes;
constexpr int kTilePairs = format::kTileRows / 2;

// nvcc 13.0 takes neither a Config as a kernel's template argument nor a braced one in __launch_bounds__.
template <Kernel kKernel, int kAcross, int kAlong>
constexpr int kThreads = Config{.kernel = kKernel, .across = kAcross, .along = kAlong}.threads();

// Equal items side by side, in bytes from the start of whatever holds them.
struct Region {
  int at = 0;
  int count = 0;
  int pitch = 0;

  [[nodiscard]] constexpr int end() const { return at + count * pitch; }
  [[nodiscard]] constexpr Region followed_by(int items, int item_bytes) const { return {end(), items, item_bytes}; }
};

// Each group of warps has its own slots, `group_pitch` after the last group's. Their barriers lie one after another.
struct RingLayout {
  Region slots;
  int full_at = 0;
  int empty_at = 0;
  int group_pitch = 0;
};

}  // namespace thinmm::sm90
