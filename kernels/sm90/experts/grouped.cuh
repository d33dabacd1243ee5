// Both products of all the experts in one kernel, for any number of tokens.
//
//   sort.cuh --> [ gate and up of every token tile | down of every token tile ] --> combine.cuh
//
//   warp 0      claims a job, copies W --> [ ring of W ] --> decode, patch escapes --> A --+  warps 4 to 19
//   warps 2, 3  gather x, or copy h    --> [ ring of x ] ----------------------------> B --+--> h, or parts of y
//   warp 1      announces each h
//
// CTAs claim all their jobs from one counter, and down's come last. So a job that waits for h waits only for CTAs that
// are running, however few of them are resident. The rings run on from job to job, and down's weights arrive meanwhile.
#pragma once

#include "sm90/experts/consumer.cuh"
#include "sm90/experts/loaders.cuh"

namespace thinmm::sm90::experts {

constexpr int kGroupedThreads = kGroupedConfig.threads();

template <thinmm_activation kActivation>
__global__ void __launch_bounds__(kGroupedThreads, 1) grouped_products(const __grid_constant__ Params p) {
  constexpr int kLoaderRegisters = 32;
  constexpr int kConsumerRegisters = 112;
  constexpr u32 kConsumers = kConsumerWarps * kWarp;
  const u32 warp = uniform(threadIdx.x / kWarp);
  if (threadIdx.x == 0) {
    JobRing::init_barriers(1, kConsumers + kGatherThreads + 1);
    WRing::init_barriers(1, kConsumers);
    XRing::init_barriers(kGatherThreads, kConsumerWarps);
  }
  __syncthreads();
  if (warp >= 4) {
    grow_registers<kConsumerRegisters>();
    return Consumer<kActivation>(p, warp - 4).run();
  }
  shrink_registers<kLoaderRegisters>();
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (warp >= 2) {
    TokenLoader(p).run();
  } else if (elect_one()) {
    warp == 0 ? WeightLoader(p).run() : announce_h(p);
  }
}

}  // namespace thinmm::sm90::experts
