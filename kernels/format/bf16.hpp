// BF16 as bits, and a weight matrix seen as rows of BF16 terms.
#pragma once

#include <cstdint>
#include <cstring>

#include "format/layout.hpp"

namespace thinmm::format {

constexpr std::uint32_t kSign = 0x8000;
constexpr std::uint32_t kMagnitude = 0x7fff;
constexpr std::uint32_t kInfinity = 0x7f80;
constexpr int kMantissaBits = 7;

THINMM_HOST_DEVICE float to_float(std::uint32_t bf16) {
  const std::uint32_t bits = bf16 << 16;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

THINMM_HOST_DEVICE std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// To nearest, ties to even.
THINMM_HOST_DEVICE std::uint16_t to_bf16(float value) {
  const std::uint32_t bits = bits_of(value);
  if ((bits & 0x7fffffffU) > kInfinity << 16) return (bits >> 16) | 0x40U;
  return (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

// A finite weight stays finite: where rounding would overflow, the low term takes the rest.
THINMM_HOST_DEVICE std::uint16_t high_term(float value) {
  const std::uint16_t rounded = to_bf16(value);
  return (rounded & kMagnitude) == kInfinity ? bits_of(value) >> 16 : rounded;
}

THINMM_HOST_DEVICE std::uint16_t low_term(float value) {
  const std::uint16_t high = high_term(value);
  if ((high & kInfinity) == kInfinity) return 0;
  const float rest = value - to_float(high);
  // Next to the largest float, a low term rounded up would make the sum of the two overflow.
  return (high & kMagnitude) == kInfinity - 1 ? bits_of(rest) >> 16 : to_bf16(rest);
}

enum class Type : std::uint8_t { kBf16, kF32 };

// An FP32 row counts as two rows of terms, hi and then lo, so one format serves both types.
THINMM_HOST_DEVICE constexpr int terms_of(Type type) { return type == Type::kF32 ? 2 : 1; }

// Row-major.
struct Matrix {
  const void* data = nullptr;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t ld = 0;
  Type type = Type::kBf16;

  [[nodiscard]] THINMM_HOST_DEVICE int terms() const { return terms_of(type); }
  [[nodiscard]] THINMM_HOST_DEVICE std::int64_t term_rows() const { return n * terms(); }
  [[nodiscard]] THINMM_HOST_DEVICE std::int64_t element_bytes() const { return std::int64_t{2} * terms(); }

  // Zero past the edges, which pads the last tiles.
  [[nodiscard]] THINMM_HOST_DEVICE std::uint16_t term(std::int64_t row, std::int64_t column) const {
    if (row >= term_rows() || column >= k) return 0;
    if (type == Type::kBf16) return static_cast<const std::uint16_t*>(data)[row * ld + column];
    const float value = static_cast<const float*>(data)[row / 2 * ld + column];
    return row % 2 == 0 ? high_term(value) : low_term(value);
  }
};

}  // namespace thinmm::format
