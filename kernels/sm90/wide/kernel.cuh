// wgmma on packed weights, for many tokens. A weight is decoded once for all of a job's, which hides the decoding,
// and a CTA stays for a list of jobs, so that one job's first loads and last stores overlap its neighbours' products.
//
//   warpgroup 0 loads                     warpgroups 1 to `across` multiply, 64 rows each
//   warp 0: W  --> [ ring of W ] --> decode, patch escapes --> A --+
//   warp 1: x  --> [ ring of x ] ----------------------------> B --+--> sums --> [ outboxes ] --> y
//   warp 2: prefetches x into L2
//
//   shared memory:  | outboxes | x slots: [token][64 columns] | W slots: tiles, records | totals | barriers |
//                              |<-------- the inbox, when a cluster shares the last job -------->|
#pragma once

#include "sm90/wide/epilogue.cuh"
#include "sm90/wide/loaders.cuh"

namespace thinmm::sm90 {

template <Config kConfig, JobSource Jobs, EpiloguePolicy Policy>
class Wide {
 public:
  static THINMM_DEVICE void run(const Params& p, const JobGrid& grid, const WideMaps& maps) {
    const u32 warp = uniform(threadIdx.x / kWarp);
    if (warp < 4) {
      // A loader needs only its own ring's barriers, so it does not wait for the other warps to start.
      if (elect_one()) open_barriers(warp);
      __syncwarp();
      arrive_threads(kStartBarrier, kCtaThreads);
      if constexpr (kConfig.across > 1) shrink_registers<kLoadersShare>();
      load(p, grid, maps, warp);
    } else {
      if constexpr (kConfig.across > 1) grow_registers<kConsumerRegisters<kConfig.across, kLoadersShare>>();
      consume(p, grid, maps.y, warp - 4);
    }
  }

 private:
  using Loaders = WideLoaders<kConfig, Jobs>;

  static constexpr u32 kStartBarrier = 0;
  static constexpr int kCtaThreads = kConfig.threads();
  // A second set of sums needs all that the loaders can give up.
  static constexpr int kLoadersShare = kConfig.sets > 1 ? kLeastRegisters : kLoaderRegisters;

  static THINMM_DEVICE void open_barriers(u32 warp) {
    if ((warp & 2) == 0)
      return (warp & 1) == 0 ? Loaders::W::init_barriers(1, kConfig.across * kWarpgroup)
                             : Loaders::X::init_barriers(1, kConfig.across * 4);
    if ((warp & 1) == 0) return;
    init_barrier(WideInbox<kConfig>::barrier(), 1);
    publish_barriers();
  }

  static THINMM_DEVICE void load(const Params& p, const JobGrid& grid, const WideMaps& maps, u32 warp) {
    if (elect_one()) {
      // By bits: a switch would become a jump table, and its first use a miss in DRAM.
      if ((warp & 2) == 0) {
        (warp & 1) == 0 ? Loaders::load_weights(p, grid) : Loaders::load_x(p, grid, maps);
      } else if ((warp & 1) == 0) {
        Loaders::warm_x(p);
      } else if (p.out.by_tiles) {
        prefetch_map(maps.y);
      }
    }
    if (!Jobs(p, grid).ends_with_shared_job()) return;
    // The cluster's barrier hangs if a warp arrives and leaves before it opens.
    __syncwarp();
    cluster_arrive();
    cluster_wait();
  }

  static THINMM_DEVICE void consume(const Params& p, const JobGrid& grid, const CUtensorMap& y_map, u32 warp) {
    Jobs jobs(p, grid);
    WideSums<kConfig> sums(p, warp);
    WideEpilogue<kConfig, Policy> epilogue(p, grid, y_map, warp);
    Job next;
    jobs.take(next);  // no CTA is launched without one
    sums.find_rows(next);
    sync_threads(kStartBarrier, kCtaThreads);
    wait_for_inputs(p);
    for (bool has_next = true; has_next;) {
      const Job job = next;
      sums.multiply(job.stages);
      has_next = jobs.take(next);
      if (has_next && job.is_last_run) sums.find_rows(next);
      if (!job.is_first_run) sums.add_earlier_runs();
      if (job.is_first_run != job.is_last_run) epilogue.hand_over_outboxes();
      if (job.is_last_run) {
        epilogue.finish(job, sums);
        sums.clear_totals();
      } else {
        sums.set_aside();
      }
    }
    sums.leave();
    epilogue.drain();
    wait_for_head(p);
  }
};

template <int kWidth, int kAcross, int kSets>
__global__ void __launch_bounds__(kThreads<Kernel::kWide, kAcross, 1>, 1)
    wide_kernel(const __grid_constant__ JobGrid grid, const __grid_constant__ Params p,
                const __grid_constant__ CUtensorMap x_map, const __grid_constant__ CUtensorMap last_x_map,
                const __grid_constant__ CUtensorMap y_map) {
  constexpr Config kConfig{Kernel::kWide, kWidth, 1, kAcross, 1, 1, kSets};
  Wide<kConfig, JobList<kConfig>, Projection>::run(p, grid, {x_map, last_x_map, y_map});
}

}  // namespace thinmm::sm90
