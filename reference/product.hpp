// The FP64 products, by Eigen.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/matrix.hpp"

namespace thinmm::reference {

// A row of x, and where its results go: one for each row of W.
struct ProductRow {
  std::int64_t x_row = 0;
  double* sums = nullptr;   // of x[i] * w[i]
  double* norms = nullptr;  // the root of the sum of their squares
};

void multiply(const Matrix& x, const Matrix& w, std::span<const ProductRow> rows);

// What is summed of each product x[i] * w[i].
enum class Terms : std::uint8_t { kSigned, kMagnitudes, kSquares };

// x holds vectors of w.cols values, one after the other. Gives w.rows sums for each.
std::vector<double> multiply(std::span<const double> x, const Bf16View& w, Terms terms);

}  // namespace thinmm::reference
