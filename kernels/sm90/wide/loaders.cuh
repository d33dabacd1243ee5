// The threads that fill the wide kernel's two rings. They run on from one job into the next.
#pragma once

#include "sm90/parts/overlap.cuh"
#include "sm90/parts/pace.cuh"
#include "sm90/parts/packed_operand.cuh"
#include "sm90/parts/ring.cuh"
#include "sm90/wide/jobs.cuh"

namespace thinmm::sm90 {

// A box that hangs far past the last token loads slowly, so the last job's tokens have a map of their own.
struct WideMaps {
  const CUtensorMap& x;
  const CUtensorMap& last_x;
  const CUtensorMap& y;
};

template <Config kConfig, JobSource Jobs>
struct WideLoaders {
  static constexpr WideLayout kLayout{kConfig};
  using X = Ring<kLayout.x>;
  using W = Ring<kLayout.w>;

  // The weights need not wait for the stream's previous kernel.
  static THINMM_DEVICE void load_weights(const Params& p, const JobGrid& grid) {
    Pace pace(p.hints.schedule, 0);
    Jobs jobs(p, grid);
    W ring;
    u32 loaded = 0;
    for (Job job; jobs.take(job);) {
      u32 tile = job.first_stage * p.tiling.row_tiles + job.first_tile;
#pragma unroll 1
      for (int left = job.stages; left > 0; --left, ring.advance(), tile += job.stage_step * p.tiling.row_tiles) {
        if (loaded++ == W::kDepth) {
          wait_for_inputs(p);
          pace.resume(0);
        }
        pace.wait();
        ring.wait_until_empty();
        // These consumers release a slot once its values have been used, with no fence of their own.
        if (kLayout.halves == 2 && loaded > W::kDepth) fence_for_copy_engine();
        PackedOperand<kConfig>::copy_stage(p, tile, job.tiles, ring.data(), ring.full());
      }
    }
  }

  static THINMM_DEVICE void load_x(const Params& p, const JobGrid& grid, const WideMaps& maps) {
    constexpr u32 kHalves = kLayout.halves;
    constexpr u32 kBoxes = x_boxes(kConfig.width);
    Pace pace(p.hints.schedule, 0);
    u32 loaded = 0;
    Jobs jobs(p, grid);
    X ring;
    for (Job job; jobs.take(job);) {
      const CUtensorMap& map = job.tokens == kConfig.width ? maps.x : maps.last_x;
      const u32 box_tokens = x_box_tokens(kConfig.width, job.tokens);
      prefetch_map(map);
      wait_for_inputs(p);
      let_tail_start(p);
      u32 column = job.first_stage * format::kTileColumns;
#pragma unroll 1
      for (int left = job.stages; left > 0; --left, column += job.stage_step * format::kTileColumns) {
        // Later stages would only make the first arrive later. From then on the ring sets the pace.
        if (loaded++ < X::kDepth) pace.wait();
#pragma unroll
        for (u32 half = 0; half < 2; ++half) {
          if (half % kHalves == 0) {
            ring.wait_until_empty();
            arrive_expecting(ring.full(), kHalves * kBoxes * box_tokens * kLineBytes);
          }
#pragma unroll
          for (u32 box = 0; box < kBoxes; ++box) {
            copy_box(ring.data() + (half % kHalves * kConfig.width + box * box_tokens) * kLineBytes, map,
                     column + half * kSwizzleColumns, job.first_token + box * box_tokens, ring.full());
          }
          if ((half + 1) % kHalves == 0) ring.advance();
        }
      }
    }
    let_next_kernel_start();
  }

  // All CTAs want the same stage of x at the same time, so each stage would wait for DRAM. They share the tokens out
  // and prefetch them whole. L2 is coherent: prefetching what the previous kernel has yet to write is harmless.
  static THINMM_DEVICE void warm_x(const Params& p) {
    const u32 bytes = p.k * 2 / 16 * 16;
    if (p.hints.warm == Warm::kNone || bytes == 0) return;
#pragma unroll 1
    for (u32 token = blockIdx.x; token < p.m; token += gridDim.x) prefetch_bytes(p.x + token * p.x_pitch, bytes);
  }
};

}  // namespace thinmm::sm90
