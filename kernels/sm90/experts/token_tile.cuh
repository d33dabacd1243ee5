// A token tile: an even part of one expert's slots, and where its operands of wgmma lie in the workspace.
#pragma once

#include "sm90/experts/params.hpp"
#include "sm90/parts/ptx_sync.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90::experts {

using format::ExpertMatrix;

constexpr u32 kLineChunks = kLineBytes / sizeof(uint4);

struct TokenTile {
  u32 tokens;
  u32 first_position;

  // The expert's `index`-th.
  template <GroupedCta kCta>
  static THINMM_DEVICE TokenTile of(const Share& share, u32 index) {
    constexpr u32 kUnit = kCta.token_unit();
    const auto first_token = [&](u32 tile) {
      return min(ceil_div(share.tokens, kUnit) * tile / ceil_div(share.tokens, kCta.tokens) * kUnit, share.tokens);
    };
    return {first_token(index + 1) - first_token(index), share.first_position + first_token(index)};
  }

  // What multiplies a matrix is [64 columns][token][one swizzled line], so that one bulk copy makes it an operand.
  [[nodiscard]] THINMM_DEVICE char* lines(const Params& p, bool is_down, u32 half_stage) const {
    const u32 halves = 2 * p.layer.part(is_down ? ExpertMatrix::kDown : ExpertMatrix::kGate).k_blocks;
    return (is_down ? p.h : p.sorted_x) + u64{first_position * halves + half_stage * tokens} * kLineBytes;
  }
};

THINMM_DEVICE Share share_of(const Params& p, u32 token_tile) {
  const uint4 words = __ldcg(reinterpret_cast<const uint4*>(p.shares + token_tile));
  return {words.x, words.y, words.z, words.w};
}

THINMM_DEVICE u32 swizzled(u32 line, u32 chunk) { return line * kLineBytes + (chunk ^ line % 8) * u32{sizeof(uint4)}; }

}  // namespace thinmm::sm90::experts
