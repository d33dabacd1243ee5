// The kernel for few tokens. Weights are mma.sync's B operand, so a CTA can own any multiple of 8 rows and most shapes
// fill the card without splitting K between CTAs.
//
// A warp owns `tiles` tiles of 8 rows. `across` warps side by side form a group, which shares one stage of x and loads
// for itself. `along` groups, times the `split` CTAs of a cluster, take the k-blocks in turn.
//
//   group 0: W, x --> [ ring ] --> each warp decodes its tiles --> mma --> [ plane of sums ] --+
//   group 1: W, x --> [ ring ] --> ...                                 --> [ plane of sums ] --+--> [ inbox ] --> y
//
//   shared memory:  | group 0's ring, later its plane | group 1's | ... | inbox | barrier |
//   a slot:         | x: two halves of [token][64 columns] | tiles | records |
#pragma once

#include "sm90/parts/pace.cuh"
#include "sm90/stream/epilogue.cuh"
#include "sm90/stream/sums.cuh"

namespace thinmm::sm90 {

template <Config kConfig>
THINMM_DEVICE void run_stream(const Params& p) {
  constexpr int kDepth = StreamThread<kConfig>::kLayout.slots.count;
  constexpr int kSlices = StreamThread<kConfig>::kSlices;
  const u32 start = Pace::ticks();
  const Place place(p, kConfig.split);
  const StreamThread<kConfig> thread(place);
  StreamSums<kConfig> sums(p, place, thread);
  StreamLoader<kConfig> loader(p, place, thread);

  // Counts down in k-blocks. Copies are committed past the end too, so that the count of pending stages stays the same.
  int left = static_cast<int>(p.tiling.steps - thread.first_step);
  if (left > 0) loader.load_weights(0);
  loader.find_x(place, thread);
  wait_for_previous_kernel();
  if (left > 0) loader.load_x(0);
  commit_copies();
  Pace pace(p.hints.schedule, kConfig.along + thread.group, start);
  pace.resume(thread.group);
  loader.keep_addresses();
  sums.find_operands();
  const StreamEpilogue<kConfig, Projection> epilogue(p, place, thread.index());
  const auto load = [&](int slot) {
    pace.wait(kConfig.along);
    loader.load_weights(slot);
    loader.load_x(slot);
  };
#pragma unroll
  for (int slot = 1; slot < kDepth; ++slot) {
    if (left > slot * kSlices) load(slot);
    commit_copies();
  }

#pragma unroll 1
  for (int slot = 0; left > 0; left -= kSlices, slot = slot + 1 < kDepth ? slot + 1 : 0) {
    wait_for_copies<kDepth - 1>();
    thread.sync_group();
    sums.add_stage(slot);
    if (left > kDepth * kSlices) {
      thread.sync_group();
      load(slot);
    } else {
      let_next_kernel_start();
    }
    commit_copies();
  }

  thread.sync_group();  // the group's ring becomes its plane of sums
  sums.write_plane();
  epilogue.finish();
}

template <int kWidth, int kTiles, int kAcross, int kAlong, int kSplit, Ending kEnding>
__global__ void __launch_bounds__(kThreads<Kernel::kStream, kAcross, kAlong>, 1)
    stream_kernel(const __grid_constant__ Params p) {
  run_stream<Config{Kernel::kStream, kWidth, kTiles, kAcross, kAlong, kSplit}>(with_ending<kEnding>(p));
}

}  // namespace thinmm::sm90
