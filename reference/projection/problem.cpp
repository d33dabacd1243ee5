#include "reference/projection/problem.hpp"

#include <algorithm>
#include <cmath>

#include "reference/bounds.hpp"
#include "reference/data.hpp"
#include "reference/random.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference::projection {
namespace {

constexpr double kWeightError = 0x1p-16;  // of an FP32 weight kept to 16 bits
constexpr double kWeightErrorSigmas = 8;  // Hoeffding: exceeded with probability 2 exp(-32)
constexpr double kExactLimit = 0x1p22;    // integer sums below this fit FP32, with two bits to spare

std::vector<Problem::Origin> origins_of(const Call& call, std::int64_t count) {
  std::vector<Problem::Origin> origins;
  for (std::int64_t row = call.first_x; row < call.first_x + count; ++row) {
    origins.push_back({row % kPoolRows, call.scale + static_cast<int>(row % kDistinctRows / kPoolRows)});
  }
  if (call.shuffle != 0) Random{call.shuffle}.shuffle(origins);
  return origins;
}

Matrix gather_x(const Matrix& pool_x, const std::vector<Problem::Origin>& origins) {
  Matrix x(std::ssize(origins), pool_x.cols(), Dtype::kBf16);
  support::parallel_for(x.rows(), x.cols() / 2, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const Problem::Origin origin = origins[static_cast<std::size_t>(i)];
      if (origin.scale == 0) {
        std::memcpy(x.row(i), pool_x.row(origin.pool_row), x.row_bytes());
        continue;
      }
      const float factor = std::ldexp(1.0F, origin.scale);
      for (std::int64_t j = 0; j < x.cols(); ++j) x.set(i, j, pool_x.at(origin.pool_row, j) * factor);
    }
  });
  return x;
}

// The period is prime, so that every column of a tile gets each value, and an ordinary one.
float masked(float value, std::int64_t row_of_w) {
  switch (row_of_w % 13) {
    case 1:
      return -INFINITY;
    case 3:
      return 0;
    case 5:
      return -0x1p14F;
    case 9:
      return INFINITY;
    case 11:
      return NAN;
    default:
      return value;
  }
}

}  // namespace

std::unique_ptr<const Problem> RowPool::pose(const Call& call, Dtype y_dtype, std::int64_t variants) {
  auto problem = std::make_unique<ProjectionProblem>();
  problem->pool = shared_from_this();
  problem->call = call;
  problem->variants = variants;
  problem->origins = origins_of(call, call.m == 0 ? 0 : call.m + variants - 1);
  std::int64_t needed = 0;
  for (const Problem::Origin& origin : problem->origins) needed = std::max(needed, origin.pool_row + 1);
  compute(needed);
  problem->x = gather_x(x_, problem->origins);
  problem->cols = call.rows_of(weights_.n);
  problem->y_dtype = y_dtype;
  problem->limits = limits_of(y_dtype, weights_.k);
  if (!call.bias) return problem;
  problem->side_name = "the bias";
  problem->side = Matrix(1, problem->cols, y_dtype);
  for (std::int64_t j = 0; j < problem->cols; ++j) {
    float value = bias_value(weights_, call.first_row + j);
    if (call.masked_bias) value = masked(value, call.first_row + j);
    problem->side.set(0, j, std::ldexp(call.full_bias ? value : round_to(Dtype::kBf16, value), call.scale));
  }
  return problem;
}

bool ProjectionProblem::on_integers() const {
  return holds_integers(pool->weights().family) && holds_integers(call.family);
}

void ProjectionProblem::expect(std::int64_t row, ExpectedRow& expected) const {
  const auto [pool_row, scale] = origins[static_cast<std::size_t>(row)];
  const RowPool::Row& product = pool->row(pool_row);
  const Weights& weights = pool->weights();
  const auto terms = static_cast<double>(product.terms + (call.bias ? 1 : 0));
  const double factor = std::ldexp(1.0, scale);

  const double summation = summation_share(terms);
  const double storage =
      weights.dtype == Dtype::kF32 ? kWeightError * std::min(std::sqrt(terms), kWeightErrorSigmas) : 0;
  // The terms' magnitudes sum to at most sqrt(terms) * norm, and each is a multiple of 2^call.scale.
  const double exact_below = on_integers() ? std::ldexp(kExactLimit, call.scale) / std::sqrt(std::max(terms, 1.0)) : 0;
  // One product of two BF16 values has 16 bits.
  const bool one_product = terms == 1 && weights.dtype == Dtype::kBf16;

  const auto count = static_cast<std::size_t>(cols);
  expected.values.resize(count);
  expected.norms.resize(count);
  expected.slacks.resize(count);
  expected.underflow = 2 * terms * kLeastNormal;
  expected.terms = static_cast<std::int64_t>(terms);
  expected.probe = !call.bias && is_probe_row(call.family, pool_row);
  const auto first = static_cast<std::size_t>(call.first_row);
  for (std::size_t j = 0; j < count; ++j) {
    double value = product.sums[first + j] * factor;
    double norm = product.norms[first + j] * factor;
    if (call.bias) {
      const double bias = side.at(0, static_cast<std::int64_t>(j));
      value += bias;
      norm = std::sqrt((norm * norm) + (bias * bias));
    }
    const bool exact = norm == 0 || norm < exact_below || (one_product && norm >= kLeastNormal);
    expected.values[j] = value;
    expected.norms[j] = norm;
    expected.slacks[j] = exact ? 0 : (summation * (norm + std::abs(value))) + (storage * norm) + expected.underflow;
  }
}

}  // namespace thinmm::reference::projection
