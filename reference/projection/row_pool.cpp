#include "reference/projection/row_pool.hpp"

#include <algorithm>
#include <cmath>

#include "reference/data.hpp"
#include "reference/product.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference::projection {
namespace {

// A row of x with no more entries than this is summed directly.
constexpr std::int64_t kFewTerms = 3;

struct SparseRow {
  RowPool::Row* row = nullptr;
  std::vector<std::pair<std::int64_t, double>> entries;
};

std::int64_t count_terms(const Matrix& x, std::int64_t row) {
  std::int64_t terms = 0;
  for (std::int64_t i = 0; i < x.cols(); ++i) terms += x.at(row, i) != 0 ? 1 : 0;
  return terms;
}

SparseRow sparse_row(const Matrix& x, std::int64_t index, RowPool::Row& row) {
  SparseRow sparse{.row = &row};
  for (std::int64_t i = 0; i < x.cols(); ++i) {
    if (x.at(index, i) != 0) sparse.entries.emplace_back(i, x.at(index, i));
  }
  return sparse;
}

void multiply_sparse(const SparseRow& sparse, const Matrix& w, std::int64_t begin, std::int64_t end) {
  for (std::int64_t j = begin; j < end; ++j) {
    double sum = 0;
    double squares = 0;
    for (const auto& [column, value] : sparse.entries) {
      const double term = value * w.at(j, column);
      sum += term;
      squares += term * term;
    }
    sparse.row->sums[static_cast<std::size_t>(j)] = sum;
    sparse.row->norms[static_cast<std::size_t>(j)] = std::sqrt(squares);
  }
}

void multiply_sparse(const std::vector<SparseRow>& rows, const Matrix& w) {
  constexpr std::int64_t kBlockRows = 16;  // of W, which stay in cache from one row of x to the next
  support::parallel_for(w.rows(), std::ssize(rows) * 10, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += kBlockRows) {
      for (const SparseRow& sparse : rows) multiply_sparse(sparse, w, first, std::min(end, first + kBlockRows));
    }
  });
}

}  // namespace

RowPool::RowPool(Weights weights, std::shared_ptr<const Matrix> w, XFamily family, std::uint64_t seed)
    : weights_(std::move(weights)), w_(std::move(w)), family_(family), seed_(seed), x_(0, weights_.k, Dtype::kBf16) {
  rows_.reserve(kPoolRows);
}

void RowPool::compute(std::int64_t count) {
  const std::int64_t have = std::ssize(rows_);
  if (std::min(count, kPoolRows) <= have) return;
  // Every pass widens all of W, so the passes grow quickly.
  count = std::min(kPoolRows, std::max({count, have * 4, std::int64_t{16}}));
  // Zero times Inf is NaN, so such weights leave no term out.
  const bool may_skip_zeros = weights_.family != WeightFamily::kNonFinite;

  x_ = make_pool_x(family_, seed_, weights_.k, count);
  rows_.resize(static_cast<std::size_t>(count));
  support::parallel_for(count - have, (8 * weights_.n) + weights_.k, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = have + begin; index < have + end; ++index) {
      const std::vector<double> zeros(static_cast<std::size_t>(weights_.n));
      rows_[static_cast<std::size_t>(index)] = {zeros, zeros, count_terms(x_, index)};
    }
  });

  std::vector<ProductRow> dense;
  std::vector<SparseRow> sparse;
  for (std::int64_t index = have; index < count; ++index) {
    Row& row = rows_[static_cast<std::size_t>(index)];
    if (may_skip_zeros && row.terms <= kFewTerms) {
      sparse.push_back(sparse_row(x_, index, row));
    } else {
      dense.push_back({index, row.sums.data(), row.norms.data()});
    }
  }
  multiply(x_, *w_, dense);
  multiply_sparse(sparse, *w_);
}

}  // namespace thinmm::reference::projection
