// Copies x into the order of the sorted slots, for a grouped kernel that does not gather it itself.
#pragma once

#include "sm90/experts/token_tile.cuh"

namespace thinmm::sm90::experts {

constexpr u32 kSortXThreads = 256;

// The grid is [token tiles, stages]. Sixteen threads have one token's stage.
template <std::size_t kIndex>
__global__ void __launch_bounds__(kSortXThreads) sort_x(const __grid_constant__ Params p) {
  constexpr u32 kTokensAtOnce = kSortXThreads / (2 * kLineChunks);
  constexpr u32 kLoadsInFlight = 4;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (blockIdx.x >= __ldcg(&p.counters->token_tiles)) return;
  const Share share = share_of(p, blockIdx.x);
  const auto tile = TokenTile::of<kGroupedCtas[kIndex]>(share, blockIdx.x - share.first_token_tile);
  const u32 chunk = threadIdx.x % kLineChunks;
  const u32 half = threadIdx.x / kLineChunks % 2;
  const u32 at = (2 * blockIdx.y + half) * kLineBytes + chunk * sizeof(uint4);
  const bool is_inside = at < p.layer.hidden * sizeof(std::uint16_t);
  char* const x_lines = tile.lines(p, false, 2 * blockIdx.y + half);
  // Down's padding multiplies the end of h's last stage, which that kernel's jobs may not reach.
  const bool clears_h = blockIdx.y == 0 && p.layer.inner % format::kTileColumns != 0;
  char* const h_lines = tile.lines(p, true, 2 * (p.layer.part(ExpertMatrix::kDown).k_blocks - 1) + half);

  for (u32 first = threadIdx.x / (2 * kLineChunks); first < tile.tokens; first += kLoadsInFlight * kTokensAtOnce) {
    uint4 values[kLoadsInFlight];
#pragma unroll
    for (u32 i = 0; i < kLoadsInFlight; ++i) {
      const u32 token = __ldcg(p.token_at + tile.first_position + min(first + i * kTokensAtOnce, tile.tokens - 1));
      values[i] = is_inside ? __ldcg(reinterpret_cast<const uint4*>(p.x + u64{token} * p.x_pitch + at)) : uint4{};
    }
#pragma unroll
    for (u32 i = 0; i < kLoadsInFlight; ++i) {
      const u32 line = first + i * kTokensAtOnce;
      if (line >= tile.tokens) break;
      *reinterpret_cast<uint4*>(x_lines + swizzled(line, chunk)) = values[i];
      if (clears_h) *reinterpret_cast<uint4*>(h_lines + swizzled(line, chunk)) = {};
    }
  }
}

}  // namespace thinmm::sm90::experts
