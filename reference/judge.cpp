#include "reference/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/bounds.hpp"
#include "reference/diagnosis.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference {
namespace {

// Sums of squares over the elements that should be finite.
struct Squares {
  double errors = 0;
  double values = 0;
  double norms = 0;
  std::int64_t count = 0;

  // What an error is relative to. An output that cancels to far less than its terms is measured against those.
  [[nodiscard]] double size() const { return std::sqrt(std::max(values, norms / 4)); }
};

struct RowScore {
  Squares squares;
  double element = 0;
  bool wrongly_finite_or_not = false;
  bool inexact = false;
  bool probe = false;
};

double share(double error, double allowed) { return error == 0 ? 0 : std::min(error / allowed, kMaxRatio); }

RowScore score_row(const ExpectedRow& expected, const Matrix& y, std::int64_t row) {
  RowScore score{.probe = expected.probe};
  for (std::size_t j = 0; j < expected.values.size(); ++j) {
    const double value = expected.values[j];
    const float got = y.at(row, static_cast<std::int64_t>(j));
    if (!std::isfinite(value) || !std::isfinite(got)) {
      score.wrongly_finite_or_not |= std::isfinite(value) != std::isfinite(got);
      continue;
    }
    const double target = rounded(y.dtype(), value);
    ++score.squares.count;
    score.squares.values += target * target;
    score.squares.norms += expected.norms[j] * expected.norms[j];
    if (got == target) continue;
    const double error = std::max(0.0, std::abs(got - target) - expected.underflow);
    score.squares.errors += error * error;
    score.inexact |= expected.slacks[j] == 0;
    score.element = std::max(score.element, element_ratio(y.dtype(), got, value, expected.slacks[j]));
  }
  return score;
}

std::vector<RowScore> score_rows(const Problem& problem, const Matrix& y, std::int64_t variant) {
  std::vector<RowScore> scores(static_cast<std::size_t>(y.rows()));
  support::parallel_for(y.rows(), y.cols() * 6, [&](std::int64_t begin, std::int64_t end) {
    ExpectedRow expected;
    for (std::int64_t i = begin; i < end; ++i) {
      problem.expect(i + variant, expected);
      scores[static_cast<std::size_t>(i)] = score_row(expected, y, i);
    }
  });
  return scores;
}

Errors errors_of(const std::vector<RowScore>& scores, const Limits& limits, Level level) {
  Squares whole;
  double mean_size = 0;
  for (const RowScore& score : scores) {
    whole.errors += score.squares.errors;
    whole.values += score.squares.values;
    whole.norms += score.squares.norms;
    whole.count += score.squares.count;
    mean_size += score.squares.size() / static_cast<double>(scores.size());
  }
  // The limit is one on an average, which few elements may exceed by chance.
  if (whole.count > 0 && whole.count < limits.averaged_over) {
    whole.norms *= static_cast<double>(limits.averaged_over) / static_cast<double>(whole.count);
  }
  Errors errors{.whole = share(std::sqrt(whole.errors), limits.whole * whole.size())};
  for (const RowScore& score : scores) {
    const double error = std::sqrt(score.squares.errors);
    errors.row = std::max(errors.row, share(error, limits.row * std::max(score.squares.size(), mean_size / 10)));
    if (score.probe) errors.probe = std::max(errors.probe, share(error, limits.probe * score.squares.size()));
    if (level == Level::kStrict) errors.element = std::max(errors.element, score.element);
  }
  return errors;
}

Violation l2_violation(const char* bound, const char* of_what, double ratio, double limit) {
  return {bound, fmt::format("the relative L2 error of {} is {:.2e}, {:.3g} times its bound of {:.1e}", of_what,
                             ratio * limit, ratio, limit)};
}

std::optional<Violation> first_violation(const std::vector<RowScore>& scores, const Errors& errors,
                                         const Limits& limits) {
  if (std::ranges::any_of(scores, &RowScore::wrongly_finite_or_not)) {
    return Violation{"finite", "an output must be non-finite exactly where one of its inputs is"};
  }
  if (errors.whole > 1) return l2_violation("whole", "the whole output", errors.whole, limits.whole);
  if (errors.row > 1) return l2_violation("row", "the worst row", errors.row, limits.row);
  if (errors.probe > 1) return l2_violation("probe", "the worst probe row", errors.probe, limits.probe);
  if (errors.element <= 1) return std::nullopt;
  if (std::ranges::any_of(scores, &RowScore::inexact)) {
    return Violation{"exact", "the bits differ where every order of FP32 summation gives the same ones"};
  }
  return Violation{"element",
                   fmt::format("an element's error is {:.3g} times the bound for FP32 sums", errors.element)};
}

// The greatest size that any row's bound can be relative to, times that bound.
double loosest_row_bound(const Problem& problem) {
  ExpectedRow expected;
  double greatest = 0;
  for (std::int64_t i = 0; i < problem.x.rows(); ++i) {
    problem.expect(i, expected);
    Squares squares;
    for (std::size_t j = 0; j < expected.values.size(); ++j) {
      if (!std::isfinite(expected.values[j])) continue;
      squares.values += expected.values[j] * expected.values[j];
      squares.norms += expected.norms[j] * expected.norms[j];
    }
    greatest = std::max(greatest, squares.size());
  }
  return greatest * problem.limits.row;
}

}  // namespace

double Errors::worst() const { return std::max({whole, row, probe, element}); }

Judgement judge(const Problem& problem, const Matrix& y, Level level, std::int64_t variant) {
  const Limits& limits = problem.limits;
  const std::vector<RowScore> scores = score_rows(problem, y, variant);
  Judgement judgement{.errors = errors_of(scores, limits, level)};
  judgement.violation = first_violation(scores, judgement.errors, limits);
  if (!judgement.violation) return judgement;
  if (judgement.violation->bound == "finite") judgement.errors.whole = kMaxRatio;
  diagnose(problem, y, variant, *judgement.violation);
  return judgement;
}

Intervals intervals(const Problem& problem, Level level) {
  const std::int64_t rows = problem.x.rows();
  Intervals result{Matrix(rows, problem.cols, Dtype::kF32), Matrix(rows, problem.cols, Dtype::kF32)};
  const double extra = level == Level::kChallenge ? loosest_row_bound(problem) : 0;
  support::parallel_for(rows, problem.cols * 8, [&](std::int64_t begin, std::int64_t end) {
    ExpectedRow expected;
    for (std::int64_t i = begin; i < end; ++i) {
      problem.expect(i, expected);
      for (std::int64_t j = 0; j < problem.cols; ++j) {
        const double value = expected.values[static_cast<std::size_t>(j)];
        const double slack = std::isfinite(value) ? expected.slacks[static_cast<std::size_t>(j)] + extra
                                                  : std::numeric_limits<double>::quiet_NaN();
        result.low.set(i, j, rounded(problem.y_dtype, value - slack));
        result.high.set(i, j, rounded(problem.y_dtype, value + slack));
      }
    }
  });
  return result;
}

}  // namespace thinmm::reference
