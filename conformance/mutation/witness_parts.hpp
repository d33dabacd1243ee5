// What the witnesses of both operations share.
#pragma once

#include <array>
#include <cmath>
#include <string>

#include "conformance/mutation/operand.hpp"

namespace thinmm::mutation {

// A value for each measure: the trigger's example, or else a small default.
class Setting {
 public:
  explicit Setting(const Mutation& mutation);
  std::int64_t operator[](Measure measure) const { return values_.at(static_cast<std::size_t>(measure)); }
  // Those of thinmm_prepare.
  [[nodiscard]] std::uint32_t flags() const;

 private:
  std::int64_t& at(Measure measure) { return values_.at(static_cast<std::size_t>(measure)); }

  std::array<std::int64_t, static_cast<std::size_t>(Measure::kCount)> values_{};
};

// The values that a correct kernel may have.
struct Range {
  double least = 0;
  double most = 0;

  // Whether `got` is the rounding of one of them, or non-finite as they are.
  [[nodiscard]] bool admits(float got, bool f32) const;
};

// Of `start` and a row of x times a row of W, in FP32. It is the textbook bound, which holds for any order of
// summation. Small multiples of `unit` sum exactly.
Range range_of_sum(const Product& p, std::int64_t row, std::int64_t col, double start = 0, double unit = 1);

// With another value of one argument, at which it stays within the operands' guards.
Product earlier_than(Product p, Argument argument);

// Empty if nothing is. With a null mutation the kernel is honest.
std::string wrong_in_projection(const Mutation* mutation, const Setting& is);
std::string wrong_in_experts(const Mutation* mutation, const Setting& is);

}  // namespace thinmm::mutation
