// Barriers, fences and launch overlap. Shared memory is addressed by 32-bit offsets throughout the kernels, which
// cuda::ptx's pointer arguments would convert back and forth.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#define THINMM_DEVICE __device__ __forceinline__

namespace thinmm::sm90 {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u32 kAllLanes = 0xffffffffU;

// True in one lane of a converged warp. Unlike lane == 0, it tells the compiler that only one lane runs.
THINMM_DEVICE bool elect_one() {
  u32 elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

// The same value, which is the same in every lane. The compiler then knows that a branch on it does not diverge.
THINMM_DEVICE u32 uniform(u32 value) { return __shfl_sync(kAllLanes, value, 0); }

// The same value, from where the compiler cannot see how it was made. It then keeps it in a register, where it would
// otherwise derive it again from the thread's index in every turn of a loop.
THINMM_DEVICE u32 kept(u32 value) { return __shfl_up_sync(kAllLanes, value, 0); }

THINMM_DEVICE void sync_threads(u32 barrier, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// For warps that wait at different places in the code. bar.sync promises that all execute the same instruction.
THINMM_DEVICE void sync_roles(u32 barrier, u32 threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

THINMM_DEVICE void arrive_roles(u32 barrier, u32 threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// For groups that come from barriers of their own. One bar.sync orders their accesses, as PTX defines it, but racecheck
// reports the first reads after it all the same. After a second, which costs 14 cycles, it reports none.
THINMM_DEVICE void join_groups(u32 barrier, u32 threads) {
  sync_threads(barrier, threads);
  sync_threads(barrier, threads);
}

THINMM_DEVICE void arrive_threads(u32 barrier, u32 threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

THINMM_DEVICE void init_barrier(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

THINMM_DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

THINMM_DEVICE void arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

THINMM_DEVICE void arrive_expecting(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

THINMM_DEVICE void wait(u32 barrier, u32 parity) {
  asm volatile("{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN;}" ::"r"(barrier),
               "r"(parity)
               : "memory");
}

THINMM_DEVICE void wait_for_peers(u32 barrier) {
  asm volatile(
      "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], 0; @!p bra AGAIN;}" ::
          "r"(barrier)
      : "memory");
}

// Relaxed, because a release would wait for every load in flight; publish_barriers() orders what peers need.
THINMM_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
THINMM_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Between ordinary accesses to shared memory and a bulk copy to or from the same bytes.
THINMM_DEVICE void fence_for_copy_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The same for global memory.
THINMM_DEVICE void fence_global_for_copy_engine() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

THINMM_DEVICE u32 cluster_rank() {
  u32 rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

THINMM_DEVICE u32 cluster_index() {
  u32 index = 0;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}

// A warpgroup hands registers back to its CTA, or takes some that another has handed back.
template <int kRegisters>
THINMM_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
THINMM_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// For a CTA of one warpgroup that loads and some that multiply. It starts with an equal part of the SM's registers for
// each thread, in units of 8.
constexpr int kLeastRegisters = 24;
constexpr int kLoaderRegisters = 32;
template <int kGroups, int kLoaders = kLoaderRegisters>
constexpr int kConsumerRegisters = (512 / (kGroups + 1) / 8 * 8 * (kGroups + 1) - kLoaders) / kGroups / 8 * 8;

// Hopper's global timer advances every 32 ns, whatever the SM's clock does.
THINMM_DEVICE u32 nanoseconds() {
  u32 time = 0;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(time));
  return time;
}

// Until the stream's previous kernel has finished, only the weights may be read and nothing may be written.
THINMM_DEVICE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
THINMM_DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

}  // namespace thinmm::sm90
