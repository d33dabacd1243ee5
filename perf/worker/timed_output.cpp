#include "perf/worker/timed_output.hpp"

#include <fmt/core.h>

#include <cmath>

namespace thinmm::perf {

std::optional<Rejection> judge_tally(const Tally& tally) {
  const auto of_rows = [&](unsigned long long count) { return fmt::format("{} of {} timed rows", count, tally.rows); };
  if (tally.rows == 0) return std::nullopt;
  if (tally.rows_of_x_changed > 0)
    return Rejection{"inputs", "x was changed, or the routing, in " + of_rows(tally.rows_of_x_changed)};
  if (tally.rows_not_finite > 0) {
    return Rejection{"outputs",
                     of_rows(tally.rows_not_finite) + " of y were unwritten or not finite when the replay ended"};
  }
  if (tally.rows_out_of_bounds > 0) {
    return Rejection{"outputs", of_rows(tally.rows_out_of_bounds) + " of y were off by more than a row's bound"};
  }
  if (const double share = std::sqrt(tally.squared_errors / static_cast<double>(tally.rows)); share > 1) {
    return Rejection{"outputs",
                     fmt::format("the relative error of the timed outputs is {:.3g} times its bound", share)};
  }
  return std::nullopt;
}

void write_x_on_host(const WatchedCall& call, std::uint64_t x_seed) {
  for (std::int64_t i = 0; i < count_inputs(call); ++i) write_inputs(call, x_seed, i);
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
