// Rows of x and their FP64 products with one weight matrix. Rows are independent, so one pool serves every m.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "reference/case.hpp"
#include "reference/matrix.hpp"

namespace thinmm::reference {

class RowPool {
 public:
  struct Row {
    std::vector<double> sums;   // for each row of W, the sum of x[i] * w[i]
    std::vector<double> norms;  // and the root of the sum of their squares
    std::int64_t terms = 0;     // the elements of x that are not zero
  };

  // w is make_weights(weights).
  RowPool(Weights weights, std::shared_ptr<const Matrix> w, XFamily family, std::uint64_t seed);

  // Computes the first `count` rows, if it has not yet. All 256 of an 8192 x 4096 layer take one CPU second.
  void compute(std::int64_t count);

  [[nodiscard]] const Row& row(std::int64_t index) const { return rows_.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] const Matrix& x() const { return x_; }  // the rows computed so far
  [[nodiscard]] const Matrix& w() const { return *w_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] XFamily family() const { return family_; }

 private:
  Weights weights_;
  std::shared_ptr<const Matrix> w_;
  XFamily family_;
  std::uint64_t seed_;
  Matrix x_;
  std::vector<Row> rows_;
};

}  // namespace thinmm::reference
