// A projection's sketch has W^T r at each column of W, as y r = x (W^T r).
#pragma once

#include "reference/matrix.hpp"
#include "reference/sketch.hpp"

namespace thinmm::reference::projection {

// The share of y r that comes from the columns first, first + step, ... of a row of x. The device runs this too.
constexpr Signs expected_sums(const SignedSums* sketch, const std::uint16_t* x, std::int64_t k, std::int64_t first,
                              std::int64_t step) {
  Signs sums{};
  for (std::int64_t column = first; column < k; column += step) {
    const SignedSums entry = sketch[column];
    for (std::size_t i = 0; i < kSignVectors; ++i) sums[i] += double{from_bf16(x[column])} * entry.sums[i];
  }
  return sums;
}

}  // namespace thinmm::reference::projection
