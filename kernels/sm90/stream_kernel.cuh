// The kernel for few tokens. Weights are mma.sync's B operand, so a CTA can own any multiple of 8 rows and most shapes
// fill the card without splitting K between CTAs.
//
// A warp owns kTiles tiles of 8 rows. `across` warps side by side form a group, which shares one stage of x. `along`
// groups, times the `split` CTAs of a cluster, take the k-blocks in turn.
#pragma once

#include <type_traits>

#include "sm90/stream_sums.cuh"

namespace thinmm::sm90 {

template <int kTokens, int kTiles, bool kBulk>
using StreamFeed = std::conditional_t<kBulk, BulkFeed<kTokens, kTiles>, AsyncFeed<kTokens, kTiles>>;

// Asks L2 for the stages that follow the first, one lane for each.
THINMM_DEVICE void prefetch_early_stages(const Params& p, const Place& place, const StreamThread& thread) {
  const u32 step = thread.first_step + (thread.lane + 1) * p.tiling.stride;
  if (thread.warp != 0 || thread.lane >= p.hints.early || step >= p.tiling.steps) return;
  prefetch_bulk(p.tiles + (step * p.row_tiles + place.first_tile), p.tiling.cta_tiles * kTileBytes);
}

template <int kTokens, int kTiles, bool kBulk>
__global__ void __launch_bounds__(dispatch::kMaxThreads<dispatch::Kernel::kStream, kTokens, kTiles>, 1)
    stream_kernel(const __grid_constant__ Params p,
                  const __grid_constant__ typename StreamFeed<kTokens, kTiles, kBulk>::XMap x_map) {
  using Feed = StreamFeed<kTokens, kTiles, kBulk>;
  const Place place(p, blockIdx.y, blockIdx.z);
  const StreamThread thread(p, place);
  Feed feed(p, place, thread, x_map);

  // Whatever needs only the weights comes before the wait for the previous kernel.
  if (thread.first_step < p.tiling.steps) feed.load_weights(kBulk ? uniform(thread.ring) : thread.ring);
  StreamSums<kTokens, kTiles, Feed> sums(p, place, thread);
  feed.start_x(place, thread);
  if (p.hints.early != 0) prefetch_early_stages(p, place, thread);
  follow_previous_kernel(p);

  const u32 ring = uniform(thread.ring);
  const u32 ring_end = ring + p.tiling.depth * p.tiling.stage_bytes;
  // Counts down in steps of K, by `stride` a stage. The loads run `depth` stages ahead of it.
  int left = static_cast<int>(uniform(p.tiling.steps - thread.first_step));
  int left_to_load = left;
#pragma unroll 1
  for (u32 stage = ring; stage != ring_end; stage += p.tiling.stage_bytes, left_to_load -= p.tiling.stride) {
    if (left_to_load > 0) {
      if (stage != ring) feed.load_weights(stage);
      feed.load_x(stage);
    }
    feed.end_stage();
  }

  const GroupBarrier group(p, thread);
  const u32 warp = uniform(thread.group * p.tiling.across + thread.warp);
  if (warp == 0) warm_x(p, place);
  open_inbox(p, place, warp == 0);
  Epilogue epilogue(p, place, warp * dispatch::kWarp + thread.lane);
  feed.ready(group);

#pragma unroll 1
  for (u32 stage = ring, parity = 0; left > 0; left -= p.tiling.stride, left_to_load -= p.tiling.stride) {
    feed.acquire(stage, parity, group);
    sums.add_stage(stage);
    if (left_to_load > 0) {
      feed.release(group);
      feed.load_weights(stage);
      feed.load_x(stage);
    } else {
      let_next_kernel_start();
    }
    feed.end_stage();
    stage += p.tiling.stage_bytes;
    if (stage == ring_end) {
      stage = ring;
      parity ^= 1;
    }
  }

  group.sync();  // the group's ring becomes its plane of sums
  sums.stage(thread);
  epilogue.finish(p.tiling.across * p.tiling.along * dispatch::kWarp, 0);
}

}  // namespace thinmm::sm90
