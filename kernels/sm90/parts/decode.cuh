// From a tile in shared memory to tensor core operands.
#pragma once

#include "format/lane.hpp"
#include "sm90/parts/ptx_memory.cuh"

namespace thinmm::sm90 {

// Exact: the scale is a power of two, and BF16 multiplication keeps subnormals and the sign of zero.
THINMM_DEVICE u32 scaled(u32 codes, u32 scale) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(codes) : "r"(scale));
  return codes;
}

THINMM_DEVICE u32 rounded_pair(float low, float high) {
  u32 pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// One lane's 32 weights of a tile.
class LaneWeights {
 public:
  // From the address of the lane's first 16 bytes.
  THINMM_DEVICE void load(u32 address) {
#pragma unroll
    for (const int plane : {2, 0, 1}) {  // in the order of their use
      const uint4 words = shared<uint4>(address + plane * kPlaneBytes);
      planes_[plane] = {{words.x, words.y, words.z, words.w}};
    }
  }

  // Straight from DRAM, for weights that are read once.
  THINMM_DEVICE void load(const format::Tile& tile, u32 lane) {
#pragma unroll
    for (const int plane : {2, 0, 1}) {
      const uint4 words = __ldcs(reinterpret_cast<const uint4*>(&tile.planes[plane][lane]));
      planes_[plane] = {{words.x, words.y, words.z, words.w}};
    }
  }

  // Only what the steps of this half need, for a kernel that is short of registers.
  THINMM_DEVICE void load_half(u32 address, int half) {
    const uint2 nibbles = shared<uint2>(address + 2 * kPlaneBytes + half * u32{sizeof(uint2)});
    const uint4 words = shared<uint4>(address + half * kPlaneBytes);
    planes_[2].word[2 * half] = nibbles.x;
    planes_[2].word[2 * half + 1] = nibbles.y;
    planes_[half] = {{words.x, words.y, words.z, words.w}};
  }

  // The codes of columns 16 * step onwards, as two pairs that lie 8 columns apart.
  [[nodiscard]] THINMM_DEVICE uint2 codes(int step) const {
    const u32 nibbles = planes_[2].word[step / 2];
    const u32 lower = planes_[step / 4].word[step % 4];
    const u32 upper = (step % 2 == 0 ? nibbles : format::rotate_left(nibbles, 4)) & format::kUpperBits;
    return {__byte_perm(lower, upper, kFirstPair), __byte_perm(lower, upper, kSecondPair)};
  }

  // The weights themselves: 11 instructions for two steps.
  [[nodiscard]] THINMM_DEVICE uint2 decode(int step, u32 scale) const {
    const uint2 pairs = codes(step);
    return {scaled(pairs.x, scale), scaled(pairs.y, scale)};
  }

 private:
  static constexpr u32 kPlaneBytes = format::kLanes * sizeof(uint4);

  // `lower` has four codes' low bytes, which __byte_perm numbers 0 to 3, and `upper` their high bytes, 4 to 7. Each
  // digit of a selector, from the right, picks one byte of the result: low and high of one code, then of the next.
  static constexpr u32 kFirstPair = 0x5140;
  static constexpr u32 kSecondPair = 0x7362;

  format::Words planes_[format::kPlanes];
};

}  // namespace thinmm::sm90
