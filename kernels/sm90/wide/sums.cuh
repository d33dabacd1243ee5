// A warpgroup's arithmetic in the wide kernel. It decodes 64 rows into registers, which are wgmma's A operand; x is B.
//
// A batch of wgmma is half a stage where registers are short, and otherwise a whole one. While one warpgroup's batch
// has the tensor cores, the others decode theirs; the bytes of the next are fetched before a batch starts.
#pragma once

#include "sm90/parts/packed_operand.cuh"
#include "sm90/parts/ptx_mma.cuh"
#include "sm90/parts/ring.cuh"
#include "sm90/wide/jobs.cuh"

namespace thinmm::sm90 {

template <Config kConfig>
class WideSums {
 public:
  THINMM_DEVICE WideSums(const Params& p, u32 warp) : warp_(warp), weights_(p) {
    weights_.find_escapes(threadIdx.x % kWarp);
    if (kTakesTurns && warp / 4 == kConfig.across - 1) pass_turn();
  }

  // The first warpgroup is left with a turn that it has no use for.
  THINMM_DEVICE void leave() const {
    if (kTakesTurns && warp_ / 4 == 0) take_turn();
  }

  // Well before multiply().
  THINMM_DEVICE void find_rows(const Job& job) {
    const LaneRows rows(warp_, kept(threadIdx.x % kWarp), job.tiles);
    weights_.load_scales(rows, job.first_tile);
    weights_.find_rows(rows, Ring<kLayout.w>().data());
  }

  THINMM_DEVICE void multiply(int stages) {
#pragma unroll
    for (float& sum : sums_) sum = 0;
    pin(sums_);
    x_in_use_ = 0;
    fetch_stage();
    if constexpr (kHalves == 1) {
      multiply_by_halves(stages);
    } else if constexpr (kConfig.across == 1) {
      multiply_interleaved(stages);
    } else {
      multiply_by_stages(stages);
    }
    retire<0>();
    pin(sums_);
  }

  // Between a job's runs, its sums so far wait in the second set.
  THINMM_DEVICE void set_aside() {
    for_each_total([](float* sums, float4& total) { total = {sums[0], sums[1], sums[2], sums[3]}; });
  }

  THINMM_DEVICE void add_earlier_runs() {
    for_each_total([](float* sums, float4 total) {
      sums[0] += total.x;
      sums[1] += total.y;
      sums[2] += total.z;
      sums[3] += total.w;
    });
  }

  // Only so that the epilogue can have their registers.
  THINMM_DEVICE void clear_totals() {
#pragma unroll
    for (float4& total : totals_) total = {};
  }

  [[nodiscard]] THINMM_DEVICE float4 block(int i) const { return packed_block(sums_, i); }

 private:
  static constexpr WideLayout kLayout{kConfig};
  static constexpr int kHalves = kLayout.halves;
  static constexpr int kOperands = kLayout.operands;

  using Operand = HalfOperand[kHalves];

  // Three warpgroups gain 1 to 4% from taking the tensor cores in order. Two gain nothing.
  static constexpr bool kTakesTurns = kConfig.across > 2;
  // One wgmma takes at most 256 tokens.
  static constexpr int kFirstTokens = kConfig.width <= 256 ? kConfig.width : round_up(kConfig.width / 2, 16);
  static constexpr int kSecondTokens = kConfig.width - kFirstTokens;
  static constexpr u32 kTurnBarrier = 4;  // followed by those of the other warpgroups

  THINMM_DEVICE void take_turn() const { sync_threads(kTurnBarrier + warp_ / 4, 2 * kWarpgroup); }
  THINMM_DEVICE void pass_turn() const {
    arrive_threads(kTurnBarrier + (warp_ / 4 + 1) % kConfig.across, 2 * kWarpgroup);
  }

  // No thread reads another's, so they need no barrier.
  template <class Visit>
  THINMM_DEVICE void for_each_total(Visit visit) {
    constexpr int kFirstStored = kLayout.held_blocks + kLayout.boxed_blocks;
    const u32 cell = kept(threadIdx.x - kWarpgroup) * u32{sizeof(float4)};
    const u32 boxed =
        shared_base() + warp_ / 4 * (kLayout.outboxes.end() / kConfig.across) + cell % kWarpgroupBlockBytes;
    const u32 stored = shared_base() + kLayout.totals.at + cell;
#pragma unroll
    for (int i = 0; i < kLayout.held_blocks; ++i) visit(sums_ + 4 * i, totals_[i]);
#pragma unroll
    for (int i = 0; i < kLayout.boxed_blocks; ++i) {
      visit(sums_ + 4 * (kLayout.held_blocks + i), shared<float4>(boxed + i * kWarpgroupBlockBytes));
    }
#pragma unroll
    for (int i = 0; i < kLayout.totals.count; ++i) {
      visit(sums_ + 4 * (kFirstStored + i), shared<float4>(stored + i * kLayout.totals.pitch));
    }
  }

  THINMM_DEVICE void multiply_by_halves(int stages) {
#pragma unroll 1
    for (int left = stages; left > 0; --left) {
      decode(0, operands_[0]);
      weights_.fetch_half(w_.offset(), 1);
      start(operands_[0]);
      w_.release_after_reading();
      w_.advance();
      end_batch();

      decode(1, operands_[kOperands - 1]);
      if (left > 1) fetch_stage();
      start(operands_[kOperands - 1]);
      end_batch();
    }
  }

  THINMM_DEVICE void multiply_by_stages(int stages) {
#pragma unroll 1
    for (int left = stages;;) {
#pragma unroll
      for (Operand& operand : operands_) {
        decode(0, operand);
        const u32 used = w_.empty();
        w_.advance();
        if (--left > 0) fetch_stage();
        start(operand);
        arrive(used);  // every load from it has reached the tensor cores
        end_batch();
        if (left == 0) return;
      }
    }
  }

  // A warp waits at each wgmma for the one before, and a lone warpgroup has no other to fill that time. So the next
  // stage's codes are gathered between them. Scaling comes after, as no operand may be written inside a batch.
  THINMM_DEVICE void multiply_interleaved(int stages) {
    const auto fetch_next = [&](bool exists) {
      w_.release_after_reading();
      w_.advance();
      if (exists) fetch_stage();
    };
    decode(0, operands_[0]);
    fetch_next(stages > 1);
#pragma unroll 1
    for (int left = stages;;) {
#pragma unroll
      for (int now = 0; now < 2; ++now) {
        Operand& next = operands_[1 - now];
        x_.wait_until_full();
        retire<0>();
        Operand codes;
        start(operands_[now], [&](int step) { weights_.gather(step, codes[step / 4] + step % 4 * 4); });
        x_in_use_ = x_.empty();
        x_.advance();
        weights_.scale(codes[0], next[0]);
        weights_.scale(codes[1], next[1]);
        restore(0, next);
        // Only now, though the last stage has no next: the compiler would move the codes down here too.
        if (--left == 0) return;
        fetch_next(left > 1);
      }
    }
  }

  // As much as the stage's first batch needs.
  THINMM_DEVICE void fetch_stage() {
    w_.wait_until_full();
    kHalves == 1 ? weights_.fetch_half(w_.offset(), 0) : weights_.fetch(w_.offset());
  }

  THINMM_DEVICE void decode(int first_half, Operand& operand) {
    if constexpr (kOperands == 1) retire<0>();
#pragma unroll
    for (int i = 0; i < kHalves; ++i) weights_.decode(first_half + i, operand[i]);
    restore(first_half, operand);
  }

  THINMM_DEVICE void restore(int first_half, Operand& operand) const {
#pragma unroll
    for (int i = 0; i < kHalves; ++i) {
      weights_.restore_escapes(first_half + i, operand[i]);
      pin(operand[i]);
    }
  }

  THINMM_DEVICE void start(const Operand& operand) {
    x_.wait_until_full();
    start(operand, [](int /*step*/) {});
  }

  template <class Between>
  THINMM_DEVICE void start(const Operand& operand, Between between) {
    if constexpr (kTakesTurns) take_turn();
    wgmma_begin();
    const MatrixDescriptor x(x_.data());
#pragma unroll
    for (int i = 0; i < 4 * kHalves; ++i) {
      const u32* const a = operand[i / 4] + i % 4 * 4;
      const u32 b = i / 4 * kConfig.width * kLineBytes + i % 4 * kStepBytes;
      wgmma(sums_of<0, kFirstTokens>(), a, x.at(b));
      if constexpr (kSecondTokens > 0) {
        wgmma(sums_of<kFirstTokens, kSecondTokens>(), a, x.at(b + kFirstTokens * kLineBytes));
      }
      between(i);
    }
    wgmma_commit();
    if constexpr (kTakesTurns) pass_turn();
  }

  template <int kFirst, int kTokens>
  THINMM_DEVICE auto& sums_of() {
    return reinterpret_cast<float (&)[kTokens / 2]>(sums_[kFirst / 2]);
  }

  THINMM_DEVICE void end_batch() {
    if constexpr (kOperands == 2) retire<1>();
    x_in_use_ = x_.empty();
    x_.advance();
  }

  // Waits for the oldest batch, and frees its slot of x.
  template <int kPending>
  THINMM_DEVICE void retire() {
    wgmma_wait<kPending>();
    if (x_in_use_ != 0) release_by_warp(x_in_use_);
  }

  u32 warp_;
  PackedOperand<kConfig> weights_;
  Ring<kLayout.x> x_;
  Ring<kLayout.w> w_;
  u32 x_in_use_ = 0;  // the barrier that frees the oldest batch's slot
  Operand operands_[kOperands] = {};
  float sums_[kConfig.width / 2] = {};
  float4 totals_[kConfig.width / 8] = {};  // the second set, as far as it is in registers
};

}  // namespace thinmm::sm90
