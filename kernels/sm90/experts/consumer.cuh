// The grouped kernel's warps that multiply. Each half of a warp has one tile: two of down, or gate's and the same of
// up.
#pragma once

#include "plan/activation.hpp"
#include "sm90/experts/jobs.cuh"
#include "sm90/parts/ptx_mma.cuh"

namespace thinmm::sm90::experts {

template <GroupedCta kCta, thinmm_activation kActivation>
class Consumer {
 public:
  THINMM_DEVICE Consumer(const Params& p, u32 warp) : p_(p), warp_(warp) {}

  THINMM_DEVICE void run() {
    for (; jobs_.wait_for_job(); jobs_.advance()) {
      run_job<kLeastWidth>(uniform(jobs_.job().slots.tokens), uniform(jobs_.job().is_down) != 0);
      arrive(jobs_.empty());
    }
  }

 private:
  static constexpr int kLeastWidth = kCta.token_unit();
  static constexpr int kBlockTokens = 8;

  using X = typename Rings<kCta>::X;
  using W = typename Rings<kCta>::W;

  // With the narrowest wgmma that holds the tokens. A token's bits are the same at every width.
  template <int kWidth>
  THINMM_DEVICE void run_job(u32 tokens, bool is_down) {
    if constexpr (kWidth < kCta.tokens) {
      if (tokens > kWidth) return run_job<kWidth + kLeastWidth>(tokens, is_down);
    }
    float sums[kWidth / 2] = {};
    multiply(sums, is_down);
    is_down ? store_parts<kWidth>(sums) : store_h<kWidth>(sums);
  }

  // Nothing is buffered twice: there are no registers for it, and the warpgroups hide each other's decoding.
  template <int kSums>
  THINMM_DEVICE void multiply(float (&sums)[kSums], bool is_down) {
    const u32 lane = kept(threadIdx.x % kWarp);
    const u32 last_tile = jobs_.job().tiles - 1;
    const LaneRows rows(lane, is_down ? min(2 * warp_ + lane / 16, last_tile)
                                      : min(warp_, last_tile) + lane / 16 * (kCta.job_tiles() / 2));
    const JobWeights<kCta> source{p_, jobs_};
    JobOperand<kCta> weights(source);
    weights.fetch_scales(rows, jobs_.scales());
    weights.find_rows(rows, W().data());
    weights.find_escapes(lane);
    pin(sums);
#pragma unroll 1
    for (u32 left = uniform(jobs_.job().stages); left > 0; --left, w_.advance()) {
      w_.wait_until_full();
#pragma unroll
      for (int half = 0; half < 2; ++half, x_.advance()) {
        HalfOperand operand;
        weights.fetch_half(w_.offset(), half);
        weights.decode(half, operand);
        weights.restore_escapes(half, operand);
        pin(operand);
        x_.wait_until_full();
        // wgmma reads as the copy engine does, and x was gathered without it.
        if (kCta.gathers_x && !is_down) fence_for_copy_engine();
        wgmma_begin();
#pragma unroll
        for (int step = 0; step < 4; ++step) {
          wgmma(sums, operand + step * 4, MatrixDescriptor(x_.data()).at(step * kStepBytes));
        }
        wgmma_commit();
        if (half == 1) arrive(w_.empty());  // every load from it has reached the tensor cores
        wgmma_wait<0>();
        release_by_warp(x_.empty());
      }
    }
    pin(sums);
  }

  // A lane and its opposite in the other half trade, so that each has gate and up for one of their two tokens.
  // Columns past the matrix's last get zeros, as down's padding multiplies them; sort_x writes them where it runs.
  template <int kWidth>
  THINMM_DEVICE void store_h(const float* sums) const {
    const Job& job = jobs_.job();
    const u32 lane = kept(threadIdx.x % kWarp);
    const bool has_up = lane >= kWarp / 2;
    const u32 token = lane % 4 * 2 + (has_up ? 1 : 0);
    const u32 kept_bits = warp_ < job.tiles ? ~0U : 0;
    const u32 tokens = kCta.gathers_x || kept_bits != 0 ? job.slots.tokens : 0;
    const u32 tile = job.first_tile + warp_;
    const auto to = reinterpret_cast<u64>(job.slots.lines(p_, true, tile / 8)) + swizzled(token, tile % 8) +
                    lane / 4 % 4 * sizeof(u32);
#pragma unroll
    for (int block = 0; block < kWidth / kBlockTokens; ++block) {
      const float4 own = packed_block(sums, block);
      const auto h_of = [&](float first_token, float second_token) {
        const float other = __shfl_xor_sync(kAllLanes, has_up ? first_token : second_token, kWarp / 2);
        return activate(kActivation, has_up ? other : first_token) * (has_up ? second_token : other);
      };
      store_if(block * kBlockTokens + token < tokens, to + block * kBlockTokens * kLineBytes,
               rounded_pair(h_of(own.x, own.z), h_of(own.y, own.w)) & kept_bits);
    }
  }

  template <int kWidth>
  THINMM_DEVICE void store_parts(const float* sums) const {
    const Job& job = jobs_.job();
    const u32 lane = kept(threadIdx.x % kWarp);
    const u32 token = lane % 4 * 2;
    const u32 tokens = 2 * warp_ + lane / 16 < job.tiles ? job.slots.tokens : 0;
    const u32 pitch = p_.layer.hidden * sizeof(std::uint16_t);
    const u32 column = (job.first_tile + 2 * warp_) * format::kTileRows + lane / 4 * 2;
    const auto to = reinterpret_cast<u64>(p_.parts) +
                    u64{job.part * p_.slots + job.slots.first_position + token} * pitch +
                    column * sizeof(std::uint16_t);
#pragma unroll
    for (u32 block = 0; block < kWidth / kBlockTokens; ++block) {
      const float4 own = packed_block(sums, block);
      const u32 first = block * kBlockTokens;
      store_if(first + token < tokens, to + u64{first} * pitch, rounded_pair(own.x, own.y));
      store_if(first + token + 1 < tokens, to + u64{first + 1} * pitch, rounded_pair(own.z, own.w));
    }
  }

  const Params& p_;
  u32 warp_;
  typename Rings<kCta>::Jobs jobs_;
  W w_;
  X x_;
};

}  // namespace thinmm::sm90::experts
