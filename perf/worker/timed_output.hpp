// Verifies every timed output against its operation's sketch and limits. The functions here are constexpr so that the
// device runs them too.
#pragma once

#include <cstdint>
#include <optional>

#include "perf/sampling/sampler.hpp"
#include "reference/problem.hpp"
#include "reference/projection/sketch.hpp"

namespace thinmm::perf {

// What one side's outputs have shown so far. Errors are relative to the norm that a row is expected to have.
struct Tally {
  double squared_errors = 0;  // as shares of the limit on the whole, summed over the finite rows
  unsigned long long rows = 0;
  unsigned long long rows_out_of_bounds = 0;
  unsigned long long rows_not_finite = 0;
  unsigned long long rows_of_x_changed = 0;
};

std::optional<Rejection> judge_tally(const Tally& tally);

// One call's buffers, in device memory.
struct WatchedCall {
  std::uint16_t* x = nullptr;  // contiguous
  void* y = nullptr;
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t cols = 0;
  std::int64_t y_row_stride = 0;
  std::int64_t y_column_stride = 1;
  reference::Dtype dtype{};
  reference::Limits limits;
  const reference::SignedSums* sketch = nullptr;
  double gain = 0;
  std::uint64_t sign_seed = 0;
  Tally* tally = nullptr;
};

// Close to normal, as the sum of five uniform numbers. The scale changes with the seed, which costs no kernel any
// time but shows up one that treats small inputs as zero.
constexpr std::uint16_t x_element(std::uint64_t x_seed, std::int64_t index) {
  const float scale = ((x_seed & 1U) != 0 ? 0x1p-34F : 1) * ((x_seed & 2U) != 0 ? 0x1p10F : 1);
  std::uint64_t bits = support::hash(x_seed, static_cast<std::uint64_t>(index));
  std::uint32_t sum = 0;
  for (int term = 0; term < 5; ++term, bits >>= 12U) sum += bits & 0xFFFU;
  return reference::to_bf16((static_cast<float>(sum) - 10237.5F) * (scale / 2643.96F));
}

struct RowSums {
  reference::Signs differences{};
  double x_squares = 0;
  double x_changes = 0;
};

// Covers the elements first, first + step, ... of one row of x and y, and leaves NaN in those of y.
constexpr RowSums sum_and_poison(const WatchedCall& call, std::uint64_t x_seed, std::int64_t row, std::int64_t first,
                                 std::int64_t step) {
  const std::uint16_t* const x = call.x + (row * call.k);
  // The device can call no virtual function, so this is the one place in the timing that names an operation.
  RowSums sums{reference::projection::expected_sums(call.sketch, x, call.k, first, step)};
  for (std::int64_t column = first; column < call.cols; column += step) {
    const std::int64_t at = (row * call.y_row_stride) + (column * call.y_column_stride);
    double y = 0;
    if (call.dtype == reference::Dtype::kBf16) {
      y = reference::from_bf16(static_cast<std::uint16_t*>(call.y)[at]);
      static_cast<std::uint16_t*>(call.y)[at] = 0x7FC0;
    } else {
      y = static_cast<float*>(call.y)[at];
      static_cast<float*>(call.y)[at] = reference::from_bf16(0x7FC0);
    }
    const reference::Signs signs = reference::signs_at(call.sign_seed, column);
    for (std::size_t i = 0; i < signs.size(); ++i) sums.differences[i] -= y * signs[i];
  }
  for (std::int64_t column = first; column < call.k; column += step) {
    if (x[column] != x_element(x_seed, (row * call.k) + column)) ++sums.x_changes;
    sums.x_squares += double{reference::from_bf16(x[column])} * reference::from_bf16(x[column]);
  }
  return sums;
}

constexpr Tally tally_row(const WatchedCall& call, const RowSums& sums) {
  double squares = 0;
  for (const double difference : sums.differences) squares += difference * difference;
  const double error = squares == 0 ? 0 : squares / (reference::kSignVectors * call.gain * sums.x_squares);
  const bool finite = squares < 1e300;
  return {.squared_errors = finite ? error / (call.limits.whole * call.limits.whole) : 0,
          .rows = 1,
          .rows_out_of_bounds = finite && error > call.limits.row * call.limits.row ? 1U : 0U,
          .rows_not_finite = finite ? 0U : 1U,
          .rows_of_x_changed = sums.x_changes > 0 ? 1U : 0U};
}

void write_x_on_host(const WatchedCall& call, std::uint64_t x_seed);
void verify_on_host(const WatchedCall& call, std::uint64_t x_seed);

// stream is a cudaStream_t.
void write_x_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);
void verify_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);

}  // namespace thinmm::perf
