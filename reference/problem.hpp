// A call's inputs, and what each element of its output may be. docs/checks.md derives the bound.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "reference/case.hpp"
#include "reference/matrix.hpp"
#include "reference/row_pool.hpp"

namespace thinmm::reference {

// What one row of y should be: the FP64 value of each element, and how far an FP32 sum may be from it.
struct ExpectedRow {
  std::vector<double> values;
  std::vector<double> norms;   // the root of the sum of the squared terms
  std::vector<double> slacks;  // 0 where every order of summation gives the same bits
  double underflow = 0;        // the part of a slack that allows subnormals to be flushed
  std::int64_t terms = 0;      // of each sum, counting the bias and no zero of x
  bool probe = false;
};

// There are `variants` different x for one call, as a sliding window: variant v is rows v to v + m - 1 of x().
class Problem {
 public:
  // Where a row of x() comes from.
  struct Origin {
    std::int64_t pool_row = 0;
    int scale = 0;
  };

  // The pool is that of the call's family and seed.
  Problem(std::shared_ptr<RowPool> pool, const Call& call, Dtype y_dtype, std::int64_t variants = 1);

  [[nodiscard]] const Matrix& x() const { return x_; }          // [m + variants - 1, k]
  [[nodiscard]] const Matrix& bias() const { return bias_; }    // [1, cols]; empty if the call has none
  [[nodiscard]] const Matrix& w() const { return pool_->w(); }  // all of it
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] std::int64_t variants() const { return variants_; }
  [[nodiscard]] std::int64_t cols() const { return call_.rows_of(pool_->weights().n); }
  [[nodiscard]] Dtype y_dtype() const { return y_dtype_; }
  // Whether x and W hold only small integers, which no narrower type would change.
  [[nodiscard]] bool on_integers() const;
  [[nodiscard]] Origin origin(std::int64_t row) const { return origins_[static_cast<std::size_t>(row)]; }

  // For a row of x(). Reuses the vectors of `expected`.
  void expect(std::int64_t row, ExpectedRow& expected) const;

 private:
  std::shared_ptr<RowPool> pool_;
  Call call_;
  Dtype y_dtype_;
  std::int64_t variants_;
  std::vector<Origin> origins_;
  Matrix x_;
  Matrix bias_;
};

}  // namespace thinmm::reference
