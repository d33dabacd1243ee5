// Contiguous host matrices of BF16 or FP32.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "reference/workload.hpp"

namespace thinmm::reference {

constexpr std::int64_t size_of(Dtype dtype) { return dtype == Dtype::kBf16 ? 2 : 4; }

constexpr float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

// To nearest, ties to even.
constexpr std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0;
  return static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
}

constexpr float round_to(Dtype dtype, float value) { return dtype == Dtype::kBf16 ? from_bf16(to_bf16(value)) : value; }

// Contiguous BF16 values that something else owns.
struct Bf16View {
  const std::uint16_t* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t cols = 0;

  [[nodiscard]] float at(std::int64_t i, std::int64_t j) const { return from_bf16(data[(i * cols) + j]); }
};

class Matrix {
 public:
  Matrix() = default;
  // The elements are not initialised.
  Matrix(std::int64_t rows, std::int64_t cols, Dtype dtype)
      : rows_(rows), cols_(cols), dtype_(dtype), data_(std::make_unique_for_overwrite<std::byte[]>(bytes())) {}

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t cols() const { return cols_; }
  [[nodiscard]] Dtype dtype() const { return dtype_; }
  [[nodiscard]] std::size_t row_bytes() const { return static_cast<std::size_t>(cols_ * size_of(dtype_)); }
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(rows_) * row_bytes(); }
  [[nodiscard]] std::byte* data() { return data_.get(); }
  [[nodiscard]] const std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::byte* row(std::int64_t i) { return data() + (static_cast<std::size_t>(i) * row_bytes()); }
  [[nodiscard]] const std::byte* row(std::int64_t i) const {
    return data() + (static_cast<std::size_t>(i) * row_bytes());
  }

  [[nodiscard]] float at(std::int64_t i, std::int64_t j) const {
    if (dtype_ == Dtype::kBf16) return from_bf16(reinterpret_cast<const std::uint16_t*>(data())[(i * cols_) + j]);
    return reinterpret_cast<const float*>(data())[(i * cols_) + j];
  }

  // Rounds to the matrix's type.
  void set(std::int64_t i, std::int64_t j, float value) {
    if (dtype_ == Dtype::kBf16) {
      reinterpret_cast<std::uint16_t*>(data())[(i * cols_) + j] = to_bf16(value);
    } else {
      reinterpret_cast<float*>(data())[(i * cols_) + j] = value;
    }
  }

 private:
  std::int64_t rows_ = 0;
  std::int64_t cols_ = 0;
  Dtype dtype_ = Dtype::kBf16;
  std::unique_ptr<std::byte[]> data_;
};

}  // namespace thinmm::reference
