// One call's operands, for the test candidates on the host and on the GPU. It shares nothing with the reference.
#pragma once

#include "support/anywhere.hpp"
#include "thinmm/thinmm.h"

THINMM_ANYWHERE inline uint32_t bits_of(float value) {
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

THINMM_ANYWHERE inline float from_bits(uint32_t bits) {
  float value = 0;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

THINMM_ANYWHERE inline bool is_nan(float value) { return (bits_of(value) & 0x7fffffffU) > 0x7f800000U; }

THINMM_ANYWHERE inline float round_to_bf16(float value) {
  if (is_nan(value)) return from_bits(0x7fc00000U);
  return from_bits((bits_of(value) + 0x7fffU + ((bits_of(value) >> 16U) & 1U)) & 0xffff0000U);
}

THINMM_ANYWHERE inline float load(const void* base, bool f32, int64_t index) {
  if (f32) return static_cast<const float*>(base)[index];
  return from_bits(uint32_t{static_cast<const uint16_t*>(base)[index]} << 16U);
}

struct Product {
  thinmm_weights weights;
  thinmm_call call;

  [[nodiscard]] THINMM_ANYWHERE bool has(thinmm_flags flag) const { return (weights.flags & flag) != 0; }
  [[nodiscard]] THINMM_ANYWHERE bool w_is_f32() const { return weights.dtype == THINMM_F32; }
  [[nodiscard]] THINMM_ANYWHERE bool y_is_f32() const { return w_is_f32() || has(THINMM_Y_F32); }

  [[nodiscard]] THINMM_ANYWHERE float x(int64_t row, int64_t i) const {
    return load(call.x, false, row * call.ldx + i);
  }
  [[nodiscard]] THINMM_ANYWHERE float w(int64_t col, int64_t i) const {
    return load(weights.data, w_is_f32(), (call.first_row + col) * weights.ld + i);
  }
  [[nodiscard]] THINMM_ANYWHERE float y(int64_t row, int64_t col) const {
    return load(call.y, y_is_f32(), row * call.ldy + col);
  }

  // Every step-th term of y[row, col] from begin to end.
  [[nodiscard]] THINMM_ANYWHERE float dot(int64_t row, int64_t col, int64_t begin, int64_t end, int step = 1) const {
    float sum = 0;
    for (int64_t i = begin; i < end && i < weights.k; i += step) sum += x(row, i) * w(col, i);
    return sum;
  }
  [[nodiscard]] THINMM_ANYWHERE float dot(int64_t row, int64_t col) const { return dot(row, col, 0, weights.k); }

  // Adds the bias, and rounds.
  THINMM_ANYWHERE void store(int64_t row, int64_t col, float sum) const {
    if (call.bias != nullptr) sum += load(call.bias, y_is_f32(), col);
    if (y_is_f32()) {
      static_cast<float*>(call.y)[row * call.ldy + col] = sum;
    } else {
      static_cast<uint16_t*>(call.y)[row * call.ldy + col] = static_cast<uint16_t>(bits_of(round_to_bf16(sum)) >> 16U);
    }
  }
};

constexpr size_t kGpuWorkspaceBytes = size_t{8} << 20U;

struct thinmm_plan {
  thinmm_weights weights;  // under THINMM_COMPACT on the host, the plan's own copy
  const void* source;      // the data given to thinmm_prepare
  mutable int64_t note;    // for a candidate that remembers something; 0 at first
};

// The one function that each test candidate defines.
thinmm_status project(const thinmm_plan& plan, Product p, void* stream);
