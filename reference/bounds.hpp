// The arithmetic of the bounds, shared by the judge and its diagnosis. docs/checks.md explains them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "reference/judge.hpp"

namespace thinmm::reference {

inline constexpr double kRoundoff = 0x1p-24;      // of FP32
inline constexpr double kLeastNormal = 0x1p-126;  // of FP32 and BF16

// What an FP32 sum may lose, as a share of its size plus the root of the sum of its squared terms.
constexpr double summation_share(double terms) { return ((terms / 2) + 64) * kRoundoff; }

inline float rounded(Dtype dtype, double value) { return round_to(dtype, static_cast<float>(value)); }

// Rounding is monotonic, so these are exactly the results of rounding a sum that is within its slack.
inline bool within(Dtype dtype, float got, double value, double slack) {
  return got >= rounded(dtype, value - slack) && got <= rounded(dtype, value + slack);
}

// The least error that the sum behind `got` can have had, as a share of the slack. Above 1 iff out of bounds.
inline double element_ratio(Dtype dtype, float got, double value, double slack) {
  if (!std::isfinite(value)) return std::isfinite(got) ? kMaxRatio : 0;
  if (got == rounded(dtype, value)) return 0;
  if (slack == 0 || !std::isfinite(got)) return kMaxRatio;
  const double binade = std::bit_cast<float>(std::bit_cast<std::uint32_t>(got) & 0x7f800000U);
  const double half_ulp = binade * (dtype == Dtype::kBf16 ? 0x1p-8 : 0x1p-24);
  const double ratio = (std::abs(got - value) - half_ulp) / slack;
  return within(dtype, got, value, slack) ? std::clamp(ratio, 0.0, 1.0) : std::clamp(ratio, 1.001, kMaxRatio);
}

}  // namespace thinmm::reference
