// Both products of all the experts in one kernel, for any number of tokens.
//
//   sort.cuh --> [ gate and up of every token tile | down of every token tile ] --> combine.cuh
//
//   warp 0      claims a job, copies W --> [ ring of W ] --> decode, patch escapes --> A --+  warps 4 and up
//   warps 2, 3  gather or copy x, or h --> [ ring of x ] ----------------------------> B --+--> h, or parts of y
//   warp 1      announces each h
//
// CTAs claim all their jobs from one counter, and down's come last. So a job that waits for h waits only for CTAs that
// are running, however few of them are resident. The rings run on from job to job, and down's weights arrive meanwhile.
#pragma once

#include "sm90/experts/consumer.cuh"
#include "sm90/experts/loaders.cuh"

namespace thinmm::sm90::experts {

template <std::size_t kIndex>
constexpr int kGroupedThreads = config_of(kGroupedCtas[kIndex]).threads();

template <std::size_t kIndex, thinmm_activation kActivation>
__global__ void __launch_bounds__(kGroupedThreads<kIndex>, 1) grouped_products(const __grid_constant__ Params p) {
  constexpr GroupedCta kCta = kGroupedCtas[kIndex];
  constexpr u32 kConsumers = kCta.warpgroups * kWarpgroup;
  const u32 warp = uniform(threadIdx.x / kWarp);
  if (threadIdx.x == 0) {
    Rings<kCta>::Jobs::init_barriers(1, kConsumers + kGatherThreads + 1);
    Rings<kCta>::W::init_barriers(1, kConsumers);
    Rings<kCta>::X::init_barriers(kGatherThreads, kConsumers / kWarp);
  }
  __syncthreads();
  if (warp >= 4) {
    grow_registers<kConsumerRegisters<kCta.warpgroups>>();
    return Consumer<kCta, kActivation>(p, warp - 4).run();
  }
  shrink_registers<kLoaderRegisters>();
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (warp >= 2) {
    TokenLoader<kCta>(p).run();
  } else if (elect_one()) {
    warp == 0 ? WeightLoader<kCta>(p).run() : announce_h<kCta>(p);
  }
}

}  // namespace thinmm::sm90::experts
