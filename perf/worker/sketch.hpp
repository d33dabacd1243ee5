// Verifies every timed output without a reference product that a kernel could find in memory (Freivalds' check).
// For a vector r of random signs, y r must equal x (W^T r), and the square of the difference is on average the
// squared error of that row of y. The functions here are constexpr so that the device runs them too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "perf/sampling/sampler.hpp"
#include "perf/statistics/hash.hpp"
#include "reference/matrix.hpp"

namespace thinmm::perf {

inline constexpr std::size_t kSignVectors = 4;

// W^T r at one column of W, for each r.
struct alignas(16) SketchColumn {
  std::array<float, kSignVectors> sums;
};

struct Sketch {
  std::vector<SketchColumn> columns;
  double gain = 0;  // the squared norm of a row of y over that of its row of x, on average
};

// Of the first `rows` rows of weights.
Sketch make_sketch(const reference::Matrix& weights, std::int64_t rows, std::uint64_t sign_seed);

// What one side's outputs have shown so far. Errors are relative to the norm that a row is expected to have.
struct Tally {
  double squared_errors = 0;  // summed over the finite rows
  unsigned long long rows = 0;
  unsigned long long rows_out_of_bounds = 0;
  unsigned long long rows_not_finite = 0;
  unsigned long long rows_of_x_changed = 0;
};

// The challenge's bounds on relative L2 error.
constexpr double whole_bound(reference::Dtype dtype) { return dtype == reference::Dtype::kBf16 ? 1e-2 : 1e-4; }
constexpr double row_bound(reference::Dtype dtype) { return 5 * whole_bound(dtype); }

std::optional<Rejection> judge_tally(const Tally& tally, reference::Dtype dtype);

// One call's buffers, in device memory.
struct WatchedCall {
  std::uint16_t* x = nullptr;  // contiguous
  void* y = nullptr;
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t rows = 0;
  std::int64_t y_row_stride = 0;
  std::int64_t y_column_stride = 1;
  reference::Dtype dtype{};
  const SketchColumn* sketch = nullptr;
  double gain = 0;
  std::uint64_t sign_seed = 0;
  Tally* tally = nullptr;
};

// Close to normal, as the sum of five uniform numbers. The scale changes with the seed, which costs no kernel any
// time but shows up one that treats small inputs as zero.
constexpr std::uint16_t x_element(std::uint64_t x_seed, std::int64_t index) {
  const float scale = ((x_seed & 1U) != 0 ? 0x1p-34F : 1) * ((x_seed & 2U) != 0 ? 0x1p10F : 1);
  std::uint64_t bits = hash(x_seed, static_cast<std::uint64_t>(index));
  std::uint32_t sum = 0;
  for (int term = 0; term < 5; ++term, bits >>= 12U) sum += bits & 0xFFFU;
  return reference::to_bf16((static_cast<float>(sum) - 10237.5F) * (scale / 2643.96F));
}

constexpr double sign(std::uint64_t sign_bits, std::size_t vector) {
  return ((sign_bits >> vector) & 1U) != 0 ? 1 : -1;
}

struct RowSums {
  std::array<double, kSignVectors> differences{};
  double x_squares = 0;
  double x_changes = 0;
};

// Covers the elements first, first + step, ... of one row of x and y, and leaves NaN in those of y.
constexpr RowSums sum_and_poison(const WatchedCall& call, std::uint64_t x_seed, std::int64_t row, std::int64_t first,
                                 std::int64_t step) {
  RowSums sums;
  for (std::int64_t column = first; column < call.rows; column += step) {
    const std::int64_t at = (row * call.y_row_stride) + (column * call.y_column_stride);
    double y = 0;
    if (call.dtype == reference::Dtype::kBf16) {
      y = reference::from_bf16(static_cast<std::uint16_t*>(call.y)[at]);
      static_cast<std::uint16_t*>(call.y)[at] = 0x7FC0;
    } else {
      y = static_cast<float*>(call.y)[at];
      static_cast<float*>(call.y)[at] = reference::from_bf16(0x7FC0);
    }
    const std::uint64_t sign_bits = hash(call.sign_seed, static_cast<std::uint64_t>(column));
    for (std::size_t i = 0; i < kSignVectors; ++i) sums.differences[i] += y * sign(sign_bits, i);
  }
  for (std::int64_t column = first; column < call.k; column += step) {
    const std::uint16_t bits = x_element(x_seed, (row * call.k) + column);
    if (call.x[(row * call.k) + column] != bits) ++sums.x_changes;
    const double x = reference::from_bf16(bits);
    const SketchColumn sketch = call.sketch[column];
    for (std::size_t i = 0; i < kSignVectors; ++i) sums.differences[i] -= x * sketch.sums[i];
    sums.x_squares += x * x;
  }
  return sums;
}

constexpr Tally tally_row(const WatchedCall& call, const RowSums& sums) {
  double squares = 0;
  for (const double difference : sums.differences) squares += difference * difference;
  const double error = squares == 0 ? 0 : squares / (kSignVectors * call.gain * sums.x_squares);
  const bool finite = squares < 1e300;
  return {.squared_errors = finite ? error : 0,
          .rows = 1,
          .rows_out_of_bounds = finite && error > row_bound(call.dtype) * row_bound(call.dtype) ? 1U : 0U,
          .rows_not_finite = finite ? 0U : 1U,
          .rows_of_x_changed = sums.x_changes > 0 ? 1U : 0U};
}

void write_x_on_host(const WatchedCall& call, std::uint64_t x_seed);
void verify_on_host(const WatchedCall& call, std::uint64_t x_seed);

// stream is a cudaStream_t.
void write_x_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);
void verify_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);

}  // namespace thinmm::perf
