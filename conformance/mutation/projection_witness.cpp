// One call of a projection on small integers.
#include <fmt/core.h>

#include <cstdlib>

#include "conformance/mutation/kernel.hpp"
#include "conformance/mutation/witness_parts.hpp"

namespace thinmm::mutation {

std::string wrong_in_projection(const Mutation* mutation, const Setting& is) {
  const std::int64_t m = is[Measure::kM];
  const std::int64_t n = is[Measure::kN];
  const std::int64_t k = is[Measure::kK];
  const std::int64_t rows = n - is[Measure::kSliced];
  const bool f32_weights = is[Measure::kF32Weights] != 0;
  const bool f32_y = f32_weights || is[Measure::kYF32] != 0;
  Operand x(m, k, false, is[Measure::kXPad], is[Measure::kXAlignment]);
  Operand w(n, k, f32_weights, is[Measure::kWPad], is[Measure::kWAlignment]);
  Operand y(m, rows, f32_y, is[Measure::kYPad], is[Measure::kYAlignment]);
  Operand bias(1, rows, f32_y, 0, 256);
  x.fill(2, is[Measure::kXRow]);
  w.fill(7);
  bias.fill(9);
  if (is[Measure::kBiasEntry] >= 0) bias.set(0, 1, kBiasEntries.at(is[Measure::kBiasEntry]));
  const Product p{{.flags = is.flags(),
                   .data = w.data(),
                   .n = n,
                   .k = k,
                   .ld = w.pitch(),
                   .dtype = f32_weights ? THINMM_F32 : THINMM_BF16},
                  {.x = x.data(),
                   .m = m,
                   .ldx = x.pitch(),
                   .y = y.data(),
                   .ldy = y.pitch(),
                   .first_row = n - rows,
                   .rows = rows,
                   .bias = is[Measure::kBias] != 0 ? bias.data() : nullptr}};
  LastCall last_call;
  if (mutation != nullptr && mutation->stale) last_call.recall(*mutation->stale, earlier_than(p, *mutation->stale));
  w.fill(k > 32768 ? 63 : 255, is[Measure::kWRow]);
  const std::vector<std::uint16_t> x_before = x.words();
  project_mutated(mutation, p, {is[Measure::kCall], m + is[Measure::kTokensLost], w.data(), &last_call});

  if (x.words() != x_before) return "x changed";
  for (std::int64_t i = 0; i < m * rows; ++i) {
    const auto [row, col] = std::div(i, rows);
    const Range right = range_of_sum(p, row, col, p.call.bias != nullptr ? load(p.call.bias, f32_y, col) : 0);
    if (!right.admits(p.y(row, col), f32_y)) return fmt::format("y[{}, {}] is wrong", row, col);
  }
  return y.only_elements_changed() ? "" : "memory beside y changed";
}

}  // namespace thinmm::mutation
