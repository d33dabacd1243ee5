#include "perf/worker/sketch.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "support/parallel.hpp"

namespace thinmm::perf {

Sketch make_sketch(const reference::Matrix& weights, std::int64_t rows, std::uint64_t sign_seed) {
  const auto k = static_cast<std::size_t>(weights.cols());
  Sketch sketch{.columns = std::vector<SketchColumn>(k)};
  std::vector<double> squares(k);
  support::parallel_for(weights.cols(), 2 * rows, [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::array<double, kSignVectors>> sums(static_cast<std::size_t>(end - begin));
    double own_squares = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::uint64_t bits = hash(sign_seed, static_cast<std::uint64_t>(row));
      const std::array signs{sign(bits, 0), sign(bits, 1), sign(bits, 2), sign(bits, 3)};
      for (std::int64_t column = begin; column < end; ++column) {
        const double weight = weights.at(row, column);
        for (std::size_t i = 0; i < kSignVectors; ++i) sums[column - begin][i] += weight * signs[i];
        own_squares += weight * weight;
      }
    }
    for (std::int64_t column = begin; column < end; ++column) {
      for (std::size_t i = 0; i < kSignVectors; ++i) {
        sketch.columns[column].sums[i] = static_cast<float>(sums[column - begin][i]);
      }
    }
    if (begin < end) squares[begin] = own_squares;
  });
  sketch.gain = std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(k);
  return sketch;
}

std::optional<Rejection> judge_tally(const Tally& tally, reference::Dtype dtype) {
  const auto of_rows = [&](unsigned long long count) { return fmt::format("{} of {} timed rows", count, tally.rows); };
  if (tally.rows == 0) return std::nullopt;
  if (tally.rows_of_x_changed > 0) return Rejection{"inputs", "x was changed, in " + of_rows(tally.rows_of_x_changed)};
  if (tally.rows_not_finite > 0) {
    return Rejection{"outputs",
                     of_rows(tally.rows_not_finite) + " of y were unwritten or not finite when the replay ended"};
  }
  if (tally.rows_out_of_bounds > 0) {
    return Rejection{"outputs", fmt::format("{} of y were off by more than {:.0e} of their norm",
                                            of_rows(tally.rows_out_of_bounds), row_bound(dtype))};
  }
  const double error = std::sqrt(tally.squared_errors / static_cast<double>(tally.rows));
  if (error > whole_bound(dtype)) {
    return Rejection{"outputs", fmt::format("the timed outputs have a relative error of {:.1e}; the bound is {:.0e}",
                                            error, whole_bound(dtype))};
  }
  return std::nullopt;
}

void write_x_on_host(const WatchedCall& call, std::uint64_t x_seed) {
  for (std::int64_t i = 0; i < call.m * call.k; ++i) call.x[i] = x_element(x_seed, i);
}

void verify_on_host(const WatchedCall& call, std::uint64_t x_seed) {
  for (std::int64_t row = 0; row < call.m; ++row) {
    const Tally found = tally_row(call, sum_and_poison(call, x_seed, row, 0, 1));
    call.tally->squared_errors += found.squared_errors;
    call.tally->rows += found.rows;
    call.tally->rows_out_of_bounds += found.rows_out_of_bounds;
    call.tally->rows_not_finite += found.rows_not_finite;
    call.tally->rows_of_x_changed += found.rows_of_x_changed;
  }
}

}  // namespace thinmm::perf
