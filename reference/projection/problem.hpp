// One call of the projection. docs/checks.md derives its bounds.
#pragma once

#include <algorithm>

#include "reference/projection/row_pool.hpp"

namespace thinmm::reference::projection {

// The challenge's.
inline Limits limits_of(Dtype y_dtype, std::int64_t k) {
  if (y_dtype == Dtype::kBf16) return {.whole = 1e-2, .row = 5e-2};
  // The challenge stops at K = 8192, and what tensor cores lose to truncation grows with K.
  const double growth = std::max(1.0, static_cast<double>(k) / 8192);
  return {.whole = 1e-4 * growth, .row = 5e-4 * growth, .averaged_over = 64};
}

struct ProjectionProblem final : Problem {
  std::shared_ptr<const RowPool> pool;

  void expect(std::int64_t row, ExpectedRow& expected) const override;
  // Recomputes some wrong elements as each well-known fault would.
  [[nodiscard]] std::string likely_cause(const WrongElements& wrong, std::int64_t variant) const override;
  // Whether x and W hold only small integers, which no narrower type would change.
  [[nodiscard]] bool on_integers() const;
};

}  // namespace thinmm::reference::projection
