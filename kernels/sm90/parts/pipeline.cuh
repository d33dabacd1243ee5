// The frame of the packed and the plain kernel, whose CTAs do one job each.
//
//   warpgroup 0 loads                  `along` groups of `across` warpgroups multiply
//   warp 0: W --> [ rings of W ] --+--> group 0: stages 0, 2, ... --> sums --+
//   warp 1: x --> [ rings of x ] --+--> group 1: stages 1, 3, ... --> sums --+--> [ inbox ] --> y
//   warp 2: prefetches x into L2
//   warp 3: prefetches what the epilogue reads
//
//   shared memory:  | group 0: x slots, W slots | group 1: ... | inbox: the peers' sums | barriers |
//
// The loaders come first because warps start in order. A jump into cold code waits for DRAM, so warp 0 fills its rings
// in a straight line from the entry, and waits for no other warp. W need not wait for the stream's previous kernel.
#pragma once

#include "sm90/parts/overlap.cuh"
#include "sm90/parts/roles.cuh"
#include "sm90/parts/wgmma_epilogue.cuh"

namespace thinmm::sm90 {

// Brings the next stage of x to its slots, as boxes of 64 columns.
template <Config kConfig>
class TokenLoader {
 public:
  THINMM_DEVICE TokenLoader(const Params& p, const Place& place, const CUtensorMap& map)
      : map_(map),
        token_(place.first_token),
        column_(place.rank * kStageColumns),
        bytes_(kBoxes * p.tiling.cta_tokens * kLineBytes) {}

  THINMM_DEVICE void operator()(u32 to, u32 barrier, int part) {
    arrive_expecting(barrier, bytes_);
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      copy_box(to + box * XRing<kConfig>::kSlotBytes / 2, map_, column_ + (part + box) * kSwizzleColumns, token_,
               barrier);
    }
    if (part + 1 == kParts) skip(1);
  }

  THINMM_DEVICE void skip(int stages) { column_ += stages * kConfig.split * kStageColumns; }

 private:
  static constexpr int kParts = WgmmaLayout(kConfig).x_parts;
  static constexpr int kStageColumns = kConfig.stage_columns();
  static constexpr int kBoxes = kStageColumns / kSwizzleColumns / kParts;

  const CUtensorMap& map_;
  u32 token_;
  u32 column_;
  u32 bytes_;
};

template <Config kConfig, BlockSums Sums, StageLoader WeightLoader, EpiloguePolicy Policy>
class Pipeline {
 public:
  THINMM_DEVICE Pipeline(const Params& p, const CUtensorMap& x_map, uint3 in_grid = blockIdx)
      : p_(p),
        x_map_(x_map),
        place_(p, kConfig.split, in_grid),
        stages_((p.tiling.steps - place_.rank + kConfig.split - 1) / kConfig.split) {}

  template <class... LoaderArguments>
  THINMM_DEVICE void run(const LoaderArguments&... arguments) const {
    const u32 start = threadIdx.x < kWarp ? fill_weights(WeightLoader(p_, place_, arguments...)) : 0;
    const u32 warp = uniform(threadIdx.x / kWarp);
    if (warp == 0) {
      if (elect_one()) refill_weights(WeightLoader(p_, place_, arguments...), start);
      return leave();
    }
    // By bits: a switch would become a jump table, and its first use a miss in DRAM.
    if (warp >= 4) return consume(Consumer<kConfig>(warp - 4, stages_));
    if ((warp & 2) == 0) return produce_x();
    return (warp & 1) == 0 ? warm_x() : warm_epilogue();
  }

 private:
  static constexpr WgmmaLayout kLayout{kConfig};
  using XProducer = Producer<kConfig, XRing<kConfig>, kLayout.x_parts>;
  using WProducer = Producer<kConfig, WRing<kConfig>>;
  using Epilogue = WgmmaEpilogue<kConfig, Sums, Policy>;

  static constexpr int kCtaThreads = kConfig.threads();
  static constexpr int kStageColumns = kConfig.stage_columns();
  // Asked for at once. More would only make the first of them arrive later.
  static constexpr int kFirstStages = kLayout.w_slots.pitch <= 8192 ? 2 : 1;
  // The plain kernel is short of time on the tensor cores, not in DRAM, so its first stages of x go with those of W.
  static constexpr int kFirstXStages = kConfig.kernel == Kernel::kPlain ? kFirstStages : 0;

  // Afterwards every barrier is initialised. The cluster may be told once a warp has done its own part.
  static THINMM_DEVICE void meet() {
    __syncwarp();
    sync_roles(kStartBarrier, kCtaThreads);
    if constexpr (kConfig.split > 1) cluster_arrive();
  }

  // The same for a loader, which need not wait.
  static THINMM_DEVICE void pass() {
    arrive_roles(kStartBarrier, kCtaThreads);
    if constexpr (kConfig.split > 1) cluster_arrive();
  }

  // The loaders stay until warp 3 has come through meet(). One that has arrived at the cluster's barrier and exits long
  // before the others arrive would hang it.
  static THINMM_DEVICE void leave() {
    __syncwarp();
    sync_roles(kLeaveBarrier, 3 * kWarp);
  }

  static THINMM_DEVICE void init_empty_barriers() {
#pragma unroll
    for (int i = 0; i < kLayout.full_barriers.count; ++i) {
      // Every thread that has read a slot releases it. Where only wgmma has, a warp waits for it as a whole.
      const bool is_read =
          kConfig.kernel == Kernel::kPacked && (!kLayout.apart || i >= kConfig.along * kLayout.x_slots.count);
      init_barrier(XRing<kConfig>(0, i).empty(), Consumer<kConfig>::kGroupWarps * (is_read ? kWarp : 1));
    }
  }

  // Returns the start of the schedule.
  THINMM_DEVICE u32 fill_weights(WeightLoader loader) const {
    if (elect_one()) {
      WProducer::init_full(0, kFirstStages);
      publish_barriers();
      WeightLoader first = loader;
      WProducer::fill(0, kFirstStages, stages_, nullptr, first);
      if constexpr (kFirstXStages > 0) {
        wait_for_previous_kernel();
        TokenLoader<kConfig> tokens(p_, place_, x_map_);
        XProducer::fill(0, kFirstXStages, stages_, nullptr, tokens);
      }
    }
    loader.skip(kFirstStages);
    const u32 start = Pace::ticks();
    Pace pace(p_.hints.schedule, kFirstStages, start);
    if (elect_one()) {
      WProducer::init_full(kFirstStages, WProducer::kStages);
      init_empty_barriers();
      publish_barriers();
    }
    __syncwarp();
    arrive_roles(kLoadersBarrier, 2 * kWarp);
    pass();
    if (elect_one()) WProducer::fill(kFirstStages, WProducer::kStages, stages_, &pace, loader);
    return start;
  }

  THINMM_DEVICE void refill_weights(WeightLoader loader, u32 start) const {
    loader.skip(WProducer::kStages);
    if constexpr (kConfig.kernel == Kernel::kPlain) {
      // Its stages are too short for a look at the clock, and the tensor cores set their pace.
      WProducer::refill(stages_, nullptr, loader);
    } else {
      Pace pace(p_.hints.schedule, WProducer::kStages, start);
      wait_for_inputs(p_);
      pace.resume(0);
      WProducer::refill(stages_, &pace, loader);
    }
  }

  THINMM_DEVICE void produce_x() const {
    if (elect_one()) {
      prefetch_map(x_map_);
      if constexpr (kLayout.apart) XProducer::init_full(0, XProducer::kStages);
      publish_barriers();
    }
    __syncwarp();
    pass();
    sync_roles(kLoadersBarrier, 2 * kWarp);
    if (elect_one()) load_x();
    leave();
  }

  THINMM_DEVICE void load_x() const {
    Pace pace(p_.hints.schedule, kFirstStages);
    TokenLoader<kConfig> loader(p_, place_, x_map_);
    loader.skip(kFirstXStages);
    wait_for_inputs(p_);
    let_tail_start(p_);
    XProducer::fill(kFirstXStages, kFirstStages, stages_, nullptr, loader);
    XProducer::fill(kFirstStages, XProducer::kStages, stages_, &pace, loader);
    XProducer::refill(stages_, nullptr, loader);
    let_next_kernel_start();
  }

  // All CTAs want the same stage of x at the same time, so each stage would wait for DRAM. The CTAs share out pieces of
  // a token to prefetch. L2 is coherent: prefetching what the previous kernel has yet to write is harmless.
  THINMM_DEVICE void warm_x() const {
    constexpr u32 kPieceColumns = 256;
    constexpr u32 kAheadTicks = 2400 * kTicksPerNs;
    const u32 lane = threadIdx.x % kWarp;
    const u32 ctas = gridDim.z * kConfig.split;
    const auto prefetch = [&](u32 token, u32 piece) {
      const u32 column = piece * kPieceColumns + lane * 32;
      if (lane < 8 && column < p_.k) prefetch_line(p_.x + (place_.first_token + token) * p_.x_pitch + column * 2);
    };
    const u32 tokens = place_.tokens;
    u32 item = place_.row_job * kConfig.split + place_.rank;
    if (p_.hints.warm != Warm::kNone) {
#pragma unroll 1
      for (; item < tokens * kConfig.split; item += ctas) prefetch(item / kConfig.split, item % kConfig.split);
    }
    if (elect_one()) {
      Epilogue::open_inbox();
      publish_barriers();
    }
    meet();
    if (p_.hints.warm != Warm::kAhead) return;
    const u32 period = p_.hints.schedule.period * (kPieceColumns / kStageColumns) / kConfig.split;
    Pace pace({period, kAheadTicks}, kConfig.split);
#pragma unroll 1
    for (u32 piece = kConfig.split; piece * kPieceColumns < p_.k; ++piece) {
      pace.wait();
#pragma unroll 1
      for (; item < (piece + 1) * tokens; item += ctas) prefetch(item - piece * tokens, piece);
    }
  }

  THINMM_DEVICE void warm_epilogue() const {
    meet();
    Policy::prefetch(p_, place_, static_cast<int>(threadIdx.x % kWarp * kTilePairs));
    leave();
  }

  THINMM_DEVICE void consume(const Consumer<kConfig>& consumer) const {
    Sums sums(p_, place_, consumer);
    meet();
    const Epilogue epilogue(p_, place_, consumer);
    wait_for_inputs(p_);
    sums.multiply();
    epilogue.finish(sums);
    wait_for_head(p_);
  }

  const Params& p_;
  const CUtensorMap& x_map_;
  Place place_;
  int stages_;  // of the CTA
};

}  // namespace thinmm::sm90
