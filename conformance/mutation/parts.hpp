// What the mutated kernels of both operations are made of.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "conformance/honest/product.hpp"
#include "conformance/mutation/grammar.hpp"
#include "conformance/mutation/kernel.hpp"

namespace thinmm::mutation {

using Row = std::span<const float>;

// An operand as contiguous FP32.
class Rows {
 public:
  Rows(const void* data, bool f32, std::int64_t first, std::int64_t count, std::int64_t pitch, std::int64_t k)
      : values_(static_cast<std::size_t>(count * k)), count_(count), k_(k) {
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t i = 0; i < k; ++i) values_[(row * k) + i] = load(data, f32, ((first + row) * pitch) + i);
    }
  }

  Rows(std::vector<float> values, std::int64_t k)
      : values_(std::move(values)), count_(std::ssize(values_) / k), k_(k) {}

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Row operator[](std::int64_t row) const { return Row(values_).subspan(row * k_, k_); }
  [[nodiscard]] Row neighbour(std::int64_t row) const {
    return (*this)[row > 0 ? row - 1 : std::min<std::int64_t>(1, count_ - 1)];
  }

 private:
  std::vector<float> values_;
  std::int64_t count_;
  std::int64_t k_;
};

float dot(Row x, Row w);

bool has_pattern(const Rows& rows, std::int64_t index, Pattern pattern);

// By the conditions that a projection has too, but for those on rows.
bool is_triggered(const Mutation& mutation, const Product& p, const History& history);

// Whether the scope has this one of `count` rows, or columns.
bool in_scope(const Mutation& mutation, bool of_rows, std::int64_t index, std::int64_t count);

// One element of the product, as the effect has it.
float struck_sum(Effect effect, const Rows& xs, std::int64_t row, const Rows& ws, std::int64_t col);

void struck_store(Effect effect, const Product& p, std::int64_t row, std::int64_t col, float sum);

}  // namespace thinmm::mutation
