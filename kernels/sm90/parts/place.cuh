// A CTA's place in the call. The grid is (rank in the cluster, tile of tokens, run of rows): CTAs that share weights
// are neighbours, so they land in one GPC, where the hardware merges their requests.
#pragma once

#include "sm90/parts/params.hpp"
#include "sm90/parts/ptx_memory.cuh"

namespace thinmm::sm90 {

struct Place {
  u32 rank;
  u32 row_job;
  u32 own_first_tile;
  u32 first_tile;  // less than the above in a CTA that was moved back from the matrix's end
  u32 first_token;
  int tokens;

  THINMM_DEVICE Place(const Params& p, int split, uint3 in_grid = blockIdx)
      : rank(split > 1 ? in_grid.x : 0),
        row_job(in_grid.z),
        own_first_tile(p.tiling.first_tile + row_job * p.tiling.cta_tiles),
        first_tile(min(own_first_tile, p.tiling.last_start)),
        first_token(in_grid.y * p.tiling.cta_tokens),
        tokens(static_cast<int>(min(p.tiling.cta_tokens, p.m - first_token))) {}

  // For a kernel that deals its jobs out itself.
  THINMM_DEVICE Place(u32 tile, u32 token, int token_count)
      : rank(0), row_job(0), own_first_tile(tile), first_tile(tile), first_token(token), tokens(token_count) {}
};

}  // namespace thinmm::sm90
