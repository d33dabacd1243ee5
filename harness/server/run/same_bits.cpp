#include "harness/server/run/same_bits.hpp"

#include <fmt/core.h>

#include <cmath>

namespace thinmm::harness {

void SameBits::compare_and_remember(const reference::Weights& weights, const reference::Problem& problem,
                                    const Harvest& harvest) {
  const reference::Call& call = problem.call;
  for (std::int64_t i = 0; i < call.m; ++i) {
    const auto [pool_row, scale] = problem.origins[static_cast<std::size_t>(i + harvest.variant)];
    // Scaling is not exact where products underflow, nor where x is scaled and the bias is not.
    int kept_scale = call.bias ? scale - call.scale : 0;
    if (weights.family == reference::WeightFamily::kTiny || call.family == reference::XFamily::kTiny)
      kept_scale += 8 * scale;
    if (weights.experts) kept_scale = call.scale;
    std::vector<Seen>& row = seen_[{call.family, call.seed, pool_row, call.bias, call.full_bias, call.masked_bias,
                                    kept_scale, call.routing}];
    row.resize(static_cast<std::size_t>(weights.n));
    const double unscale = std::ldexp(1.0, -scale);
    for (std::int64_t j = 0; j < harvest.y.cols(); ++j) {
      const double value = harvest.y.at(i, j) * unscale;
      Seen& seen = row[static_cast<std::size_t>(call.first_row + j)];
      if (seen.m == 0) seen = {value, static_cast<std::int32_t>(call.m), static_cast<std::int32_t>(i)};
      if (value == seen.value || !std::isfinite(value)) continue;
      throw CaseFailure("same-bits", fmt::format("the same rows of x and W gave different bits\nrow {}, column {}: got "
                                                 "{:.9g}, but {:.9g} as row {} of an earlier call with M={}",
                                                 i, j, value / unscale, seen.value / unscale, seen.row, seen.m));
    }
  }
}

}  // namespace thinmm::harness
