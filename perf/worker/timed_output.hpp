// Verifies every timed output against its operation's sketch and limits. The functions here are constexpr so that the
// device runs them too.
#pragma once

#include <cstdint>
#include <optional>

#include "perf/sampling/sampler.hpp"
#include "reference/experts/sketch.hpp"
#include "reference/problem.hpp"
#include "reference/projection/sketch.hpp"

namespace thinmm::perf {

// What one side's outputs have shown so far. Errors are relative to the norm that a row is expected to have.
struct Tally {
  double squared_errors = 0;  // as shares of the limit on the whole, summed over the finite rows
  unsigned long long rows = 0;
  unsigned long long rows_out_of_bounds = 0;
  unsigned long long rows_not_finite = 0;
  unsigned long long rows_of_x_changed = 0;  // or of the routing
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
  // For experts: their weights and ids, as in Problem::side. Null for a projection.
  void* side = nullptr;
  reference::Experts experts;
  reference::Routing routing{};

  [[nodiscard]] constexpr std::int64_t slots() const { return side == nullptr ? 0 : m * experts.top_k; }
  [[nodiscard]] constexpr float& weight(std::int64_t slot) const { return static_cast<float*>(side)[slot]; }
  [[nodiscard]] constexpr std::int32_t& id(std::int64_t slot) const {
    return static_cast<std::int32_t*>(side)[reference::experts::ids_offset(slots()) + slot];
  }
};

struct RowSums {
  reference::Signs differences{};
  double size = 0;  // the squared norm that the row of y should have, over the gain
  double input_changes = 0;
};

// The device can call no virtual function, so these are the only functions in the timing that name an operation.

constexpr std::uint16_t timed_x(const WatchedCall& call, std::uint64_t x_seed, std::int64_t row, std::int64_t column) {
  if (call.side == nullptr) return reference::x_element(x_seed, (row * call.k) + column);
  return reference::experts::sketched_x(reference::experts::sketched_row_of(x_seed, row), column);
}

// Writes one element of x and one slot, as far as there are so many.
constexpr void write_inputs(const WatchedCall& call, std::uint64_t x_seed, std::int64_t index) {
  if (index < call.m * call.k) call.x[index] = timed_x(call, x_seed, index / call.k, index % call.k);
  if (index >= call.slots()) return;
  const std::int64_t top_k = call.experts.top_k;
  const auto slot = reference::experts::timed_slot(call.experts, call.routing, x_seed, index / top_k, index % top_k);
  call.id(index) = slot.id;
  call.weight(index) = slot.weight;
}

constexpr std::int64_t count_inputs(const WatchedCall& call) {
  return call.slots() > call.m * call.k ? call.slots() : call.m * call.k;
}

// What y r should be, as far as it follows from the columns of x, or the slots, first, first + step, ...
constexpr RowSums expect_row(const WatchedCall& call, std::uint64_t x_seed, std::int64_t row, std::int64_t first,
                             std::int64_t step) {
  namespace experts = reference::experts;
  RowSums sums;
  if (call.side == nullptr) {
    const std::uint16_t* const x = call.x + (row * call.k);
    sums.differences = reference::projection::expected_sums(call.sketch, x, call.k, first, step);
    for (std::int64_t column = first; column < call.k; column += step)
      sums.size += double{reference::from_bf16(x[column])} * reference::from_bf16(x[column]);
    return sums;
  }
  for (std::int64_t index = first; index < call.experts.top_k; index += step) {
    const experts::Slot slot = experts::timed_slot(call.experts, call.routing, x_seed, row, index);
    const experts::TimedShare share = timed_share(call.sketch, call.gain, experts::sketched_row_of(x_seed, row), slot);
    for (std::size_t i = 0; i < share.sums.size(); ++i) sums.differences[i] += share.sums[i];
    sums.size += share.size;
    const std::int64_t at = (row * call.experts.top_k) + index;
    if (call.id(at) != slot.id || call.weight(at) != slot.weight) ++sums.input_changes;
  }
  return sums;
}

// Covers the elements first, first + step, ... of one row of x and y, and leaves NaN in those of y.
constexpr RowSums sum_and_poison(const WatchedCall& call, std::uint64_t x_seed, std::int64_t row, std::int64_t first,
                                 std::int64_t step) {
  RowSums sums = expect_row(call, x_seed, row, first, step);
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
    if (call.x[(row * call.k) + column] != timed_x(call, x_seed, row, column)) ++sums.input_changes;
  }
  return sums;
}

constexpr Tally tally_row(const WatchedCall& call, const RowSums& sums) {
  double squares = 0;
  for (const double difference : sums.differences) squares += difference * difference;
  const double error = squares == 0 ? 0 : squares / (reference::kSignVectors * call.gain * sums.size);
  const bool finite = squares < 1e300;
  return {.squared_errors = finite ? error / (call.limits.whole * call.limits.whole) : 0,
          .rows = 1,
          .rows_out_of_bounds = finite && error > call.limits.row * call.limits.row ? 1U : 0U,
          .rows_not_finite = finite ? 0U : 1U,
          .rows_of_x_changed = sums.input_changes > 0 ? 1U : 0U};
}

void write_x_on_host(const WatchedCall& call, std::uint64_t x_seed);
void verify_on_host(const WatchedCall& call, std::uint64_t x_seed);

// stream is a cudaStream_t.
void write_x_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);
void verify_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream);

}  // namespace thinmm::perf
