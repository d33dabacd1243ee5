// One weight in 12 bits. One that does not fit is an escape: its code is 0, and a record has its bits.
//
// A code is a BF16 value whose four upper exponent bits are zero. Times its row's scale, 2^base, it is the weight.
#pragma once

#include <cstdint>

#include "format/bf16.hpp"

namespace thinmm::format {

constexpr int kExponents = 256;
constexpr int kWindow = 15;    // exponents base + 1 to base + 15
constexpr int kMaxBase = 127;  // the largest power of two that BF16 holds
constexpr std::uint32_t kNoCode = 0xffff;
constexpr std::uint32_t kLeadingOne = 1U << kMantissaBits;

THINMM_HOST_DEVICE int exponent_of(std::uint32_t bits) { return static_cast<int>(bits >> kMantissaBits & 0xff); }

THINMM_HOST_DEVICE std::uint32_t scale_of(int base) { return ((base + 127U) << kMantissaBits) * 0x10001U; }
THINMM_HOST_DEVICE int base_of(std::uint32_t scale) { return exponent_of(scale) - 127; }

// The window that covers the most of a row's nonzero weights, so that one huge weight escapes alone. Of equal
// windows the lowest wins, because weights just below a window often have a subnormal code.
THINMM_HOST_DEVICE int best_base(const std::uint32_t* count_by_exponent) {
  std::int64_t covered = 0;
  for (int exponent = 1; exponent <= kWindow; ++exponent) covered += count_by_exponent[exponent];
  std::int64_t most = covered + count_by_exponent[0];
  int best = 0;
  for (int base = 1; base <= kMaxBase; ++base) {
    covered += static_cast<std::int64_t>(count_by_exponent[base + kWindow]) - count_by_exponent[base];
    if (covered > most) {
      most = covered;
      best = base;
    }
  }
  return best;
}

// kNoCode where no code gives exactly these bits.
THINMM_HOST_DEVICE std::uint32_t encode(std::uint32_t bits, int base) {
  const int exponent = exponent_of(bits);
  const int above_base = exponent - base;
  if (above_base >= 1) return above_base <= kWindow ? bits - (base << kMantissaBits) : kNoCode;
  if ((bits & kMagnitude) == 0) return bits;
  const int shift = exponent == 0 ? base : 1 - above_base;
  const std::uint32_t significand = (exponent == 0 ? 0 : kLeadingOne) | (bits & (kLeadingOne - 1));
  if (shift > kMantissaBits || (significand >> shift << shift) != significand) return kNoCode;
  return (bits & kSign) | significand >> shift;
}

// What the kernels get from one BF16 multiplication, in integers so that no floating-point mode can flush it.
THINMM_HOST_DEVICE std::uint16_t decode(std::uint32_t code, int base) {
  std::uint32_t magnitude = code & kMagnitude;
  if (magnitude == 0) return code;
  for (; magnitude < kLeadingOne && base > 0; --base) magnitude <<= 1;
  return (code & kSign) | (magnitude + (base << kMantissaBits));
}

}  // namespace thinmm::format
