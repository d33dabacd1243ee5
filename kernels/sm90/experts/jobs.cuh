// The grouped kernel's jobs and rings. A job is one token tile against 256 rows of its expert.
#pragma once

#include "sm90/experts/params.hpp"
#include "sm90/parts/packed_operand.cuh"
#include "sm90/parts/ring.cuh"

namespace thinmm::sm90::experts {

using format::ExpertMatrix;

// As a projection's kernel would describe such a CTA.
constexpr Config kGroupedConfig{.kernel = Kernel::kWide, .width = kTileTokens, .across = 4};
constexpr u32 kConsumerWarps = kGroupedConfig.across * kWarpgroup / kWarp;
constexpr u32 kGatherThreads = 2 * kWarp;

// The scales of its rows follow it in its slot.
struct alignas(16) Job {
  u32 tokens;  // 0 where the jobs have ended
  u32 first_position;
  u32 token_tile;
  u32 expert;
  u32 is_down;
  u32 first_tile;
  u32 tiles;  // of down, or of each of gate and up
  u32 part;
  u32 first_stage;
  u32 stages;
};

struct GroupedLayout {
  Region x{0, 4, kTileTokens * kLineBytes};  // half a stage each
  Region w = x.followed_by(3, kJobTiles* kPackedTileBytes);
  Region jobs = w.followed_by(4, sizeof(Job) + kJobTiles * format::kTileRows * sizeof(u32));
  Region x_barriers = jobs.followed_by(2, x.count* kBarrierBytes);
  Region w_barriers = x_barriers.followed_by(2, w.count* kBarrierBytes);
  Region job_barriers = w_barriers.followed_by(2, jobs.count* kBarrierBytes);

  static constexpr RingLayout ring(Region slots, Region barriers) {
    return {slots, barriers.at, barriers.at + barriers.pitch};
  }
};

constexpr GroupedLayout kGroupedLayout;
constexpr int kGroupedSharedBytes = kGroupedLayout.job_barriers.end();
static_assert(kGroupedSharedBytes <= kSharedBytes);

using XRing = Ring<GroupedLayout::ring(kGroupedLayout.x, kGroupedLayout.x_barriers)>;
using WRing = Ring<GroupedLayout::ring(kGroupedLayout.w, kGroupedLayout.w_barriers)>;

struct JobRing : Ring<GroupedLayout::ring(kGroupedLayout.jobs, kGroupedLayout.job_barriers)> {
  [[nodiscard]] THINMM_DEVICE Job& job() const { return shared<Job>(data()); }
  [[nodiscard]] THINMM_DEVICE u32 scales() const { return data() + sizeof(Job); }

  // By whole warps. False at the end.
  [[nodiscard]] THINMM_DEVICE bool wait_for_job() const {
    wait_until_full();
    return uniform(job().tokens) != 0;
  }
};

// A token tile's h is [64 columns][token][one swizzled line], so that one bulk copy makes it an operand of wgmma.
THINMM_DEVICE char* h_lines(const Params& p, const Job& job, u32 half_stage) {
  const u32 halves = 2 * p.layer.part(ExpertMatrix::kDown).k_blocks;
  return p.h + u64{job.first_position * halves + half_stage * job.tokens} * kLineBytes;
}

THINMM_DEVICE u32 swizzled(u32 line, u32 chunk) { return line * kLineBytes + (chunk ^ line % 8) * u32{sizeof(uint4)}; }

// Where a lane finds its spill list, which it seldom needs.
struct JobWeights {
  const Params& p;
  const JobRing& jobs;
};

THINMM_DEVICE const format::Records* spill_of(const JobWeights& weights) {
  const Job& job = weights.jobs.job();
  const ExpertMatrix of_lane = threadIdx.x % kWarp < kWarp / 2 ? ExpertMatrix::kGate : ExpertMatrix::kUp;
  return *weights.p.layer.spill_pointer(job.expert, job.is_down != 0 ? ExpertMatrix::kDown : of_lane);
}

using JobOperand = PackedOperand<kGroupedConfig, JobWeights>;

}  // namespace thinmm::sm90::experts
