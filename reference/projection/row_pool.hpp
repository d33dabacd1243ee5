// Rows of x and their FP64 products with one weight matrix.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "reference/operation.hpp"

namespace thinmm::reference::projection {

class RowPool final : public Pool, public std::enable_shared_from_this<RowPool> {
 public:
  struct Row {
    std::vector<double> sums;   // for each row of W, the sum of x[i] * w[i]
    std::vector<double> norms;  // and the root of the sum of their squares
    std::int64_t terms = 0;     // the elements of x that are not zero
  };

  RowPool(Weights weights, std::shared_ptr<const Matrix> w, XFamily family, std::uint64_t seed);

  // All 256 rows of an 8192 x 4096 layer take one CPU second.
  void compute(std::int64_t count) override;
  std::unique_ptr<const Problem> pose(const Call& call, Dtype y_dtype, std::int64_t variants) override;

  [[nodiscard]] const Row& row(std::int64_t index) const { return rows_.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] const Matrix& w() const { return *w_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }

 private:
  Weights weights_;
  std::shared_ptr<const Matrix> w_;
  XFamily family_;
  std::uint64_t seed_;
  Matrix x_;  // the rows computed so far
  std::vector<Row> rows_;
};

}  // namespace thinmm::reference::projection
