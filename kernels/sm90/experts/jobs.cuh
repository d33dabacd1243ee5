// The grouped kernel's jobs and rings. A job is one token tile against 64 rows for each warpgroup of its expert.
#pragma once

#include "sm90/experts/token_tile.cuh"
#include "sm90/parts/packed_operand.cuh"
#include "sm90/parts/ring.cuh"

namespace thinmm::sm90::experts {

constexpr u32 kGatherThreads = 2 * kWarp;

// The scales of its rows follow it in its slot.
struct alignas(16) Job {
  TokenTile slots;  // none where the jobs have ended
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
  Region x;  // half a stage each
  Region w;
  Region jobs;
  Region x_barriers = jobs.followed_by(2, x.count* kBarrierBytes);
  Region w_barriers = x_barriers.followed_by(2, w.count* kBarrierBytes);
  Region job_barriers = w_barriers.followed_by(2, jobs.count* kBarrierBytes);

  constexpr explicit GroupedLayout(const GroupedCta& cta)
      : x{0, 4, static_cast<int>(cta.tokens) * kLineBytes},
        w(x.followed_by(3, cta.job_tiles() * kPackedTileBytes)),
        jobs(w.followed_by(4, sizeof(Job) + cta.job_tiles() * format::kTileRows * sizeof(u32))) {}

  [[nodiscard]] constexpr std::size_t bytes() const { return job_barriers.end(); }

  static constexpr RingLayout ring(Region slots, Region barriers) {
    return {slots, barriers.at, barriers.at + barriers.pitch};
  }
};

// As a projection's kernel would describe such a CTA.
constexpr Config config_of(GroupedCta cta) {
  return {.kernel = Kernel::kWide, .width = static_cast<int>(cta.tokens), .across = static_cast<int>(cta.warpgroups)};
}

template <GroupedCta kCta>
struct Rings {
  static constexpr GroupedLayout kLayout{kCta};
  static_assert(kLayout.bytes() <= kSharedBytes);

  using X = Ring<GroupedLayout::ring(kLayout.x, kLayout.x_barriers)>;
  using W = Ring<GroupedLayout::ring(kLayout.w, kLayout.w_barriers)>;

  struct Jobs : Ring<GroupedLayout::ring(kLayout.jobs, kLayout.job_barriers)> {
    [[nodiscard]] THINMM_DEVICE Job& job() const { return shared<Job>(this->data()); }
    [[nodiscard]] THINMM_DEVICE u32 scales() const { return this->data() + sizeof(Job); }

    // By whole warps. False at the end.
    [[nodiscard]] THINMM_DEVICE bool wait_for_job() const {
      this->wait_until_full();
      return uniform(job().slots.tokens) != 0;
    }
  };
};

// Where a lane finds its spill list, which it seldom needs.
template <GroupedCta kCta>
struct JobWeights {
  const Params& p;
  const typename Rings<kCta>::Jobs& jobs;
};

template <GroupedCta kCta>
THINMM_DEVICE const format::Records* spill_of(const JobWeights<kCta>& weights) {
  const Job& job = weights.jobs.job();
  const ExpertMatrix of_lane = threadIdx.x % kWarp < kWarp / 2 ? ExpertMatrix::kGate : ExpertMatrix::kUp;
  return *weights.p.layer.spill_pointer(job.expert, job.is_down != 0 ? ExpertMatrix::kDown : of_lane);
}

template <GroupedCta kCta>
using JobOperand = PackedOperand<config_of(kCta), JobWeights<kCta>>;

}  // namespace thinmm::sm90::experts
