// The grouped kernel's warps that do not multiply.
#pragma once

#include <cuda/atomic>

#include "sm90/experts/jobs.cuh"

namespace thinmm::sm90::experts {

using Finished = cuda::atomic_ref<u32, cuda::thread_scope_device>;

// One thread claims jobs, posts them and copies their weights.
template <GroupedCta kCta>
class WeightLoader {
 public:
  THINMM_DEVICE explicit WeightLoader(const Params& p) : p_(p) {}

  THINMM_DEVICE void run() {
    const u32 token_tiles = __ldcg(&p_.counters->token_tiles);
    for (;;) {
      u32 claim = atomicAdd(&p_.counters->next_claim, 1);
      const bool is_down = claim >= token_tiles * p_.gate_up.claims();
      if (is_down) claim -= token_tiles * p_.gate_up.claims();
      const Phase phase = is_down ? p_.down : p_.gate_up;
      if (claim >= token_tiles * phase.claims()) break;
      load_claim(claim, phase, is_down);
    }
    jobs_.wait_until_empty();
    jobs_.job().slots.tokens = 0;
    arrive(jobs_.full());
  }

 private:
  static constexpr u32 kJobTiles = kCta.job_tiles();

  // An expert's token tiles vary fastest, so that the jobs that read the same weights run at the same time.
  THINMM_DEVICE void load_claim(u32 claim, Phase phase, bool is_down) {
    const Share share = share_of(p_, claim / phase.claims());
    const u32 token_tiles = ceil_div(share.tokens, kCta.tokens);
    const u32 in_expert = claim - share.first_token_tile * phase.claims();
    const u32 token_tile = in_expert % token_tiles;
    const u32 part = in_expert / token_tiles / phase.runs();
    const u32 first_job = in_expert / token_tiles % phase.runs() * phase.run;
    const format::ExpertPart& matrix = p_.layer.part(is_down ? ExpertMatrix::kDown : ExpertMatrix::kGate);
    const auto first_stage = [&](u32 of_part) { return matrix.k_blocks * of_part / phase.split; };

    jobs_.wait_until_empty();
    jobs_.job() = {.slots = TokenTile::of<kCta>(share, token_tile),
                   .token_tile = share.first_token_tile + token_tile,
                   .expert = share.expert,
                   .is_down = is_down,
                   .first_tile = first_job * job_tiles(is_down),
                   .part = part,
                   .first_stage = first_stage(part),
                   .stages = first_stage(part + 1) - first_stage(part)};
#pragma unroll 1
    for (u32 left = min(phase.run, phase.jobs - first_job);;) {
      const Job& posted = load_job(token_tiles == 1);
      if (--left == 0) return;
      jobs_.wait_until_empty();
      jobs_.job() = posted;
      jobs_.job().first_tile += job_tiles(is_down);
    }
  }

  static THINMM_DEVICE u32 job_tiles(bool is_down) { return is_down ? kJobTiles : kJobTiles / 2; }

  // Gate's tiles fill the first half of a slot and up's the second.
  THINMM_DEVICE const Job& load_job(bool is_read_once) {
    constexpr u32 kScalesBytes = format::kTileRows * sizeof(u32);
    constexpr u32 kHalf = kJobTiles / 2;
    Job& job = jobs_.job();
    const bool is_down = job.is_down != 0;
    const format::Packed matrix = p_.layer.view(job.expert, is_down ? ExpertMatrix::kDown : ExpertMatrix::kGate);
    const auto row_tiles = static_cast<u32>(matrix.row_tiles);
    const u32 tiles = min(job_tiles(is_down), row_tiles - job.first_tile);
    const u32 all_tiles = is_down ? tiles : 2 * tiles;
    const auto copy = [&](u32 to, const void* from, u32 tile_bytes, u32 barrier, bool evict) {
      copy_bulk(to, from, tiles * tile_bytes, barrier, evict);
      if (is_down) return;
      const char* const up = static_cast<const char*>(from) + p_.layer.part(ExpertMatrix::kUp).tiles_at;
      copy_bulk(to + kHalf * tile_bytes, up, tiles * tile_bytes, barrier, evict);
    };

    job.tiles = tiles;
    arrive_expecting(jobs_.full(), all_tiles * kScalesBytes);
    copy(jobs_.scales(), matrix.scales + job.first_tile * format::kTileRows, kScalesBytes, jobs_.full(), false);
    jobs_.advance();
    u32 tile = job.first_stage * row_tiles + job.first_tile;
#pragma unroll 1
    for (u32 left = job.stages; left > 0; --left, tile += row_tiles, w_.advance()) {
      w_.wait_until_empty();
      arrive_expecting(w_.full(), all_tiles * kPackedTileBytes);
      copy(w_.data(), matrix.tiles + tile, kTileBytes, w_.full(), is_read_once);
      copy(w_.data() + JobOperand<kCta>::kRecordsAt, matrix.records + tile, kRecordsBytes, w_.full(), false);
    }
    return job;
  }

  const Params& p_;
  typename Rings<kCta>::Jobs jobs_;
  typename Rings<kCta>::W w_;
};

// Two warps fill the ring of x.
template <GroupedCta kCta>
class TokenLoader {
 public:
  THINMM_DEVICE explicit TokenLoader(const Params& p) : p_(p) {}

  THINMM_DEVICE void run() {
    for (typename Rings<kCta>::Jobs jobs; jobs.wait_for_job(); jobs.advance()) {
      if (uniform(jobs.job().is_down) != 0) {
        wait_for_h(jobs.job());
        copy_lines(jobs.job(), true);
      } else if constexpr (kCta.gathers_x) {
        gather_x(jobs.job());
      } else {
        copy_lines(jobs.job(), false);
      }
      arrive(jobs.empty());
    }
    commit_copies();
    wait_for_copies<0>();
  }

 private:
  static constexpr u32 kLinesAtOnce = kGatherThreads / kLineChunks;

  // Eight threads share every eighth line, and each looks up two of those lines' tokens. Lines past the last token keep
  // what they held, which reaches only sums that are dropped.
  THINMM_DEVICE void gather_x(const Job& job) {
    const u32 chunk = threadIdx.x % kLineChunks;
    const u32 line = threadIdx.x % kGatherThreads / kLineChunks;
    const u32 rounds = uniform(ceil_div(job.slots.tokens, u32{kLinesAtOnce}));
    const auto token_of = [&](u32 round) {
      return __ldcg(p_.token_at + job.slots.first_position + min(round * kLinesAtOnce + line, job.slots.tokens - 1));
    };
    const u32 tokens[] = {token_of(chunk), token_of(chunk + kLineChunks)};
    const u32 end = uniform(job.stages) * 2 * kLineBytes;
#pragma unroll 1
    for (u32 at = chunk * sizeof(uint4); at < end; at += kLineBytes, x_.advance()) {
      const bool is_inside = at < p_.layer.hidden * sizeof(std::uint16_t);
      const char* const from = p_.x + (is_inside ? at : 0);
      const u32 to = x_.data() + swizzled(line, chunk);
      x_.wait_until_empty();
#pragma unroll
      for (u32 round = 0; round < kCta.tokens / kLinesAtOnce; ++round) {
        if (round % 2 == 0 && round >= rounds) break;
        const u32 token = __shfl_sync(kAllLanes, tokens[round / kLineChunks], round % kLineChunks, kLineChunks);
        copy16_padded(to + round * kLinesAtOnce * kLineBytes, from + u64{token} * p_.x_pitch,
                      is_inside ? sizeof(uint4) : 0);
      }
      arrive_after_copies(x_.full());
    }
  }

  THINMM_DEVICE void wait_for_h(const Job& job) const {
    while (Finished(p_.finished[job.token_tile]).load(cuda::memory_order_acquire) < p_.gate_up.jobs) {
    }
  }

  THINMM_DEVICE void copy_lines(const Job& job, bool is_down) {
    fence_global_for_copy_engine();
    const u32 bytes = job.slots.tokens * kLineBytes;
    const char* from = job.slots.lines(p_, is_down, 2 * job.first_stage);
#pragma unroll 1
    for (u32 left = 2 * job.stages; left > 0; --left, from += bytes, x_.advance()) {
      x_.wait_until_empty();
      if (threadIdx.x % kGatherThreads == 0) {
        arrive_expecting(x_.full(), bytes);
        copy_bulk(x_.data(), from, bytes, x_.full(), false);
      } else {
        arrive(x_.full());
      }
      __syncwarp();
    }
  }

  const Params& p_;
  typename Rings<kCta>::X x_;
};

// One thread tells the other CTAs of each h that is stored. That waits for the stores to reach L2, as no consumer
// should.
template <GroupedCta kCta>
THINMM_DEVICE void announce_h(const Params& p) {
  for (typename Rings<kCta>::Jobs jobs;; jobs.advance()) {
    jobs.wait_until_full();
    const Job job = jobs.job();
    if (job.slots.tokens == 0) return;
    arrive(jobs.empty());
    if (job.is_down != 0) continue;
    jobs.wait_until_released();
    Finished(p.finished[job.token_tile]).fetch_add(1, cuda::memory_order_release);
  }
}

}  // namespace thinmm::sm90::experts
