// The direct route's B operand: a warp's tokens, in the 128 columns of one tile. A lane fetches values of its own
// tokens, and gets sums of the same.
#pragma once

#include "format/bf16.hpp"
#include "sm90/experts/schedule.hpp"
#include "sm90/parts/ptx_memory.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90::experts {

// Of a group's tokens, a lane has one, or two neighbours.
template <u32 kGroupTokens>
struct LaneTokens {
  static constexpr u32 kTokens = kGroupTokens;
  static constexpr u32 kOwn = ceil_div(kTokens, 4U);
  static constexpr u32 kLanes = kTokens / kOwn;  // that differ in their tokens

  static THINMM_DEVICE u32 token(u32 own) { return threadIdx.x % kLanes * kOwn + own; }
};

// In registers. Lane (g, t) has the values of step g, which are B's column g in that step and zeros in the others. The
// columns add up to the sum, so each of a row's four lanes gets a share of it.
class OneToken : public LaneTokens<1> {
 public:
  static constexpr u32 kSharedBytes = 0;
  static constexpr int kRegisters = 56;  // with which a CTA of down fits beside the last of gate and up

  THINMM_DEVICE explicit OneToken(u32 /*address*/) {}

  // The row has `count` values.
  template <class RowOf>
  THINMM_DEVICE void fetch(RowOf row_of, u32 count, u32 k_block) {
    const auto* const row = reinterpret_cast<const u32*>(row_of(0));
    const u32 column = k_block * format::kTileColumns + threadIdx.x / 4 * 16 + threadIdx.x % 4 * 2;
    const auto pair_at = [&](u32 at) { return at < count ? __ldcg(row + at / 2) : 0; };
    own_ = {pair_at(column), pair_at(column + 8)};
    __syncwarp();  // or the compiler saves registers by loading some weights later, in a second trip to DRAM
  }

  [[nodiscard]] THINMM_DEVICE uint2 operand(u32 step) const { return threadIdx.x / 4 == step ? own_ : uint2{}; }
  static THINMM_DEVICE float share(const float* columns, u32 /*own*/) { return columns[0] + columns[1]; }

  // By the whole warp. It counts in the share of a row's first lane.
  [[nodiscard]] THINMM_DEVICE float value(u32 column, u32 /*own*/) const {
    const u32 pair = __shfl_sync(kAllLanes, column / 8 % 2 == 0 ? own_.x : own_.y, column / 16 * 4 + column % 8 / 2);
    return threadIdx.x % 4 == 0 ? format::to_float(pair >> column % 2 * 16) : 0;
  }

 private:
  uint2 own_{};
};

// In shared memory, which leaves the registers to the weights. B has eight columns, so each of four tokens fills two.
template <u32 kCount>
class FewTokens : public LaneTokens<kCount> {
 public:
  static constexpr u32 kPitch = (format::kTileColumns + 8) * sizeof(std::uint16_t);  // so that tokens differ in banks
  static constexpr u32 kSharedBytes = kCount * kPitch;
  static constexpr int kRegisters = 64;

  THINMM_DEVICE explicit FewTokens(u32 address) : address_(address) {}

  // A row has `count` values. A token without one keeps what it held, which reaches only sums that are dropped.
  template <class RowOf>
  THINMM_DEVICE void fetch(RowOf row_of, u32 count, u32 k_block) const {
    __syncwarp();  // the last values have been read, and the weights are asked for first
#pragma unroll
    for (u32 own = 0; own < FewTokens::kOwn; ++own) {
      const char* const row = row_of(own);
      if (row == nullptr) continue;
#pragma unroll
      for (u32 half = 0; half < 2; ++half) {
        const u32 in_tile = half * kSwizzleColumns + threadIdx.x / 4 * 8;
        const u32 column = k_block * format::kTileColumns + in_tile;
        copy16_padded(own_row(own) + in_tile * 2, row + (column < count ? column * 2 : 0), column < count ? 16 : 0);
      }
    }
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
  }

  // The steps must come in order.
  [[nodiscard]] THINMM_DEVICE uint2 operand(u32 step) {
    if (step % 2 == 0)
      load_matrices(steps_, address_ + threadIdx.x % 8 * kCount / 8 * kPitch + step * 32 + threadIdx.x / 8 * 16);
    return {steps_[step % 2 * 2], steps_[step % 2 * 2 + 1]};
  }

  static THINMM_DEVICE float share(const float* columns, u32 own) { return columns[own]; }

  [[nodiscard]] THINMM_DEVICE float value(u32 column, u32 own) const {
    return format::to_float(shared<std::uint16_t>(own_row(own) + column * 2));
  }

 private:
  [[nodiscard]] THINMM_DEVICE u32 own_row(u32 own) const { return address_ + FewTokens::token(own) * kPitch; }

  u32 address_;
  u32 steps_[4] = {};
};

}  // namespace thinmm::sm90::experts
