// A witness's matrices.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "conformance/honest/product.hpp"
#include "conformance/mutation/grammar.hpp"
#include "reference/random.hpp"

namespace thinmm::mutation {

inline constexpr std::uint16_t kGuard = 0x7fb3;  // a NaN, alone and twice over

// A matrix among guard words.
class Operand {
 public:
  Operand(std::int64_t rows, std::int64_t cols, bool f32, std::int64_t pad, std::int64_t alignment)
      : rows_(rows),
        cols_(cols),
        pitch_(cols + pad),
        element_words_(f32 ? 2 : 1),
        words_((rows * pitch_ * element_words_) + 512, kGuard) {
    const auto address = reinterpret_cast<std::uintptr_t>(words_.data());
    first_ = static_cast<std::int64_t>(256 + (-address % 256) + (std::max(alignment, 2 * element_words_) % 256)) / 2;
  }

  [[nodiscard]] void* data() { return &words_[first_]; }
  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] const std::vector<std::uint16_t>& words() const { return words_; }

  // The value must fit BF16.
  void set(std::int64_t row, std::int64_t col, float value) {
    const std::span<std::uint16_t> words = element(row, col);
    words.front() = 0;
    words.back() = static_cast<std::uint16_t>(bits_of(value) >> 16U);
  }

  // Whole numbers from -largest to largest, but no zero, times `unit`; with a pattern, every other row gets it.
  void fill(std::int64_t largest, std::int64_t pattern = -1, float unit = 1) {
    reference::Random random{static_cast<std::uint64_t>(largest)};
    std::vector<float> row(cols_);
    for (std::int64_t i = 0; i < rows_; ++i) {
      const bool planted = pattern >= 0 && i % 2 == 1;
      if (!planted || static_cast<Pattern>(pattern) != Pattern::kRepeated) {
        for (float& value : row) value = random.sign() * static_cast<float>(random.between(1, largest));
      }
      if (planted) plant(static_cast<Pattern>(pattern), row);
      for (std::int64_t j = 0; j < cols_; ++j) set(i, j, row[j] * unit);
    }
  }

  // Wipes the elements.
  [[nodiscard]] bool only_elements_changed() {
    for (std::int64_t i = 0; i < rows_ * cols_; ++i) std::ranges::fill(element(i / cols_, i % cols_), kGuard);
    return std::ranges::count(words_, kGuard) == std::ssize(words_);
  }

 private:
  std::span<std::uint16_t> element(std::int64_t row, std::int64_t col) {
    return std::span(words_).subspan(first_ + (((row * pitch_) + col) * element_words_), element_words_);
  }

  static void plant(Pattern pattern, std::vector<float>& row) {
    const auto middle = row.begin() + 16;
    if (pattern == Pattern::kZero) std::ranges::fill(row, 0.0F);
    if (pattern == Pattern::kZeroBlock) std::fill_n(middle, 16, 0.0F);
    if (pattern == Pattern::kNegativeZero) *middle = -0.0F;
    if (pattern == Pattern::kSubnormal) *middle = 0x1p-130F;
    if (pattern == Pattern::kOutlier) *middle = 0x1p6F;
    if (pattern == Pattern::kMassive) *middle = 0x1p13F;
    if (pattern == Pattern::kConstant) std::ranges::fill(row, 3.0F);
    if (pattern == Pattern::kBesideNan) *middle = NAN;
    for (float& value : row) {
      if (pattern == Pattern::kSmall) value *= 0x1p-17F;
      if (pattern == Pattern::kOneSign) value = std::abs(value);
    }
  }

  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t pitch_;
  std::int64_t element_words_;
  std::vector<std::uint16_t> words_;
  std::int64_t first_ = 0;
};

}  // namespace thinmm::mutation
