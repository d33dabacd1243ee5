#include "reference/product.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "support/input_error.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference {
namespace {

// W is widened this many rows at a time, so that its FP64 copy never exists whole.
constexpr std::int64_t kBlockRows = 96;

void widen_row(const Matrix& from, std::int64_t row, Eigen::MatrixXd& to, Eigen::Index column) {
  for (std::int64_t i = 0; i < from.cols(); ++i) to(i, column) = from.at(row, i);
}

void make_factors(Terms terms, Eigen::MatrixXd& values) {
  if (terms == Terms::kMagnitudes) values = values.cwiseAbs();
  if (terms == Terms::kSquares) values = values.cwiseAbs2();
}

void require_instruction_set() {
#ifdef __AVX2__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    throw support::InputError("this build needs a processor with AVX2 and FMA; build it on this machine");
  }
#endif
}

}  // namespace

void multiply(const Matrix& x, const Matrix& w, std::span<const ProductRow> rows) {
  require_instruction_set();
  const std::int64_t count = std::ssize(rows);
  if (count == 0) return;
  Eigen::MatrixXd wide_x(x.cols(), count);
  for (std::int64_t i = 0; i < count; ++i) widen_row(x, rows[static_cast<std::size_t>(i)].x_row, wide_x, i);
  const Eigen::MatrixXd squared_x = wide_x.cwiseAbs2();

  support::parallel_for(w.rows(), w.cols() * (2 + (count / 8)), [&](std::int64_t begin, std::int64_t end) {
    Eigen::MatrixXd block;
    Eigen::MatrixXd sums;
    Eigen::MatrixXd squares;
    for (std::int64_t first = begin; first < end; first += kBlockRows) {
      block.resize(w.cols(), std::min(kBlockRows, end - first));
      for (Eigen::Index j = 0; j < block.cols(); ++j) widen_row(w, first + j, block, j);
      sums.noalias() = block.transpose() * wide_x;
      block = block.cwiseAbs2();
      squares.noalias() = block.transpose() * squared_x;
      for (std::int64_t i = 0; i < count; ++i) {
        const ProductRow& row = rows[static_cast<std::size_t>(i)];
        for (Eigen::Index j = 0; j < block.cols(); ++j) {
          row.sums[first + j] = sums(j, i);
          row.norms[first + j] = std::sqrt(squares(j, i));
        }
      }
    }
  });
}

std::vector<double> multiply(std::span<const double> x, const Bf16View& w, Terms terms) {
  require_instruction_set();
  const std::int64_t count = std::ssize(x) / w.cols;
  Eigen::MatrixXd wide_x(w.cols, count);
  std::ranges::copy(x, wide_x.data());
  make_factors(terms, wide_x);

  std::vector<double> result(static_cast<std::size_t>(count * w.rows));
  support::parallel_for(w.rows, w.cols * (1 + (count / 8)), [&](std::int64_t begin, std::int64_t end) {
    Eigen::MatrixXd block;
    Eigen::MatrixXd sums;
    for (std::int64_t first = begin; first < end; first += kBlockRows) {
      block.resize(w.cols, std::min(kBlockRows, end - first));
      const std::uint16_t* const bits = w.data + (first * w.cols);
      std::transform(bits, bits + block.size(), block.data(), [](std::uint16_t value) { return from_bf16(value); });
      make_factors(terms, block);
      sums.noalias() = block.transpose() * wide_x;
      for (std::int64_t i = 0; i < count; ++i) std::copy_n(&sums(0, i), sums.rows(), &result[(i * w.rows) + first]);
    }
  });
  return result;
}

}  // namespace thinmm::reference
