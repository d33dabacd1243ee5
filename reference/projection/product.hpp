// The FP64 product, by Eigen.
#pragma once

#include <cstdint>
#include <span>

#include "reference/matrix.hpp"

namespace thinmm::reference::projection {

// A row of x, and where its results go: one for each row of W.
struct ProductRow {
  std::int64_t x_row = 0;
  double* sums = nullptr;   // of x[i] * w[i]
  double* norms = nullptr;  // the root of the sum of their squares
};

void multiply(const Matrix& x, const Matrix& w, std::span<const ProductRow> rows);

}  // namespace thinmm::reference::projection
