// The shape of a CTA, which is fixed when a kernel is compiled. The matrix's shape never is.
#pragma once

#include <compare>
#include <cstdint>

#include "format/layout.hpp"

namespace thinmm {

enum class Kernel : std::uint8_t {
  kStream,    // mma.sync on packed weights, for few tokens
  kPacked,    // wgmma on packed weights, one job for each CTA
  kPlain,     // wgmma on plain weights
  kWide,      // wgmma on packed weights, with CTAs that stay for many jobs
  kCublasLt,  // cuBLASLt
  kGeneral,   // scalar code for any GPU and alignment
};

constexpr int kWarp = 32;
constexpr int kWarpgroup = 128;
constexpr int kWgmmaRows = 64;       // of the A operand
constexpr int kSwizzleColumns = 64;  // BF16 values in one 128-byte line of a swizzled operand
constexpr int kMaxSplit = 8;         // the largest portable cluster

// What a CTA works on at a time, and with how many threads.
struct CtaShape {
  int tokens = 0;
  int rows = 0;
  int stage_columns = 0;
  int threads = 0;
};

struct Config {
  Kernel kernel = Kernel::kGeneral;
  int width = 0;   // rows of the operand that all warps of a group read: x, or in the plain kernel W
  int tiles = 1;   // stream: tiles of 8 rows that a warp owns
  int across = 1;  // warps (stream) or warpgroups in a group, which share out the other operand
  int along = 1;   // groups in a CTA, which share out K
  int split = 1;   // CTAs in a cluster, which do too
  int sets = 1;    // wide: of sums. With a second, a lone CTA adds up a job exactly as a cluster would

  auto operator<=>(const Config&) const = default;

  [[nodiscard]] constexpr CtaShape shape() const {
    const int with_loaders = (across * along + 1) * kWarpgroup;
    switch (kernel) {
      case Kernel::kStream:
        return {width, across * tiles * format::kTileRows, format::kTileColumns, across * along * kWarp};
      case Kernel::kPacked:
      case Kernel::kWide:
        return {width, across * kWgmmaRows, format::kTileColumns, with_loaders};
      case Kernel::kPlain:
        return {across * kWgmmaRows, width, kSwizzleColumns, with_loaders};
      case Kernel::kCublasLt:
      case Kernel::kGeneral:
        break;
    }
    return {};
  }

  [[nodiscard]] constexpr int tokens() const { return shape().tokens; }
  [[nodiscard]] constexpr int rows() const { return shape().rows; }
  [[nodiscard]] constexpr int stage_columns() const { return shape().stage_columns; }
  [[nodiscard]] constexpr int threads() const { return shape().threads; }
};

}  // namespace thinmm
