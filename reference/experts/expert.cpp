#include "reference/experts/expert.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "reference/bounds.hpp"
#include "reference/experts/weights.hpp"
#include "reference/product.hpp"

namespace thinmm::reference::experts {
namespace {

constexpr double kBf16Roundoff = 0x1p-8;
constexpr double kSteepestSlope = 1.13;       // of any of the activations
constexpr double kActivationError = 0x1p-21;  // as a share of the gate
constexpr double kDoubtSigmas = 6;
constexpr double kPartSigmas = 5;

using Values = std::vector<double>;

// FP64 sums, and how far FP32 ones may be from them.
struct Sums {
  Values values;
  Values errors;
};

// For each row of x, the inner size's worth of these.
struct Gated {
  Values exact;
  Values rounded;
  Values doubts;  // how far a kernel's h may be from the one, or its rounded h from the other
};

Sums project(std::span<const double> x, const Bf16View& w) {
  Sums sums{multiply(x, w, Terms::kSigned), multiply(x, w, Terms::kSquares)};
  for (std::int64_t row = 0; row < std::ssize(x) / w.cols; ++row) {
    const auto terms = static_cast<double>(w.cols - std::ranges::count(x.subspan(row * w.cols, w.cols), 0.0));
    for (std::int64_t i = row * w.rows; i < (row + 1) * w.rows; ++i) {
      const double size = std::sqrt(sums.errors[i]) + std::abs(sums.values[i]);
      sums.errors[i] = (summation_share(terms) * size) + (2 * terms * kLeastNormal);
    }
  }
  return sums;
}

Gated apply_gate(Activation activation, const Sums& gate, const Sums& up) {
  const std::size_t count = gate.values.size();
  Gated h{Values(count), Values(count), Values(count)};
  for (std::size_t i = 0; i < count; ++i) {
    const double active = activate(activation, gate.values[i]);
    const double active_error = (kSteepestSlope * gate.errors[i]) + (kActivationError * std::abs(gate.values[i]));
    const double value = active * up.values[i];
    const double error = (active_error * (std::abs(up.values[i]) + up.errors[i])) + (std::abs(active) * up.errors[i]) +
                         (2 * kRoundoff * std::abs(value)) + kLeastNormal;
    const double nearest = rounded(Dtype::kBf16, value);
    h.exact[i] = value;
    h.rounded[i] = nearest;
    h.doubts[i] = std::max(
        {error, rounded(Dtype::kBf16, value + error) - nearest, nearest - rounded(Dtype::kBf16, value - error)});
  }
  return h;
}

// Whether each is zero or, but for its sign, one and the same power of two.
bool are_units(std::span<const double> values) {
  double unit = 0;
  for (const double value : values) unit = std::max(unit, std::abs(value));
  int exponent = 0;
  return std::frexp(unit, &exponent) == 0.5 &&
         std::ranges::all_of(values, [unit](double value) { return value == 0 || std::abs(value) == unit; });
}

}  // namespace

double activate(Activation activation, double gate) {
  if (!std::isfinite(gate)) return std::numeric_limits<double>::quiet_NaN();
  if (activation == Activation::kSilu) return gate / (1 + std::exp(-gate));
  if (activation == Activation::kGelu) return gate * std::erfc(-gate / std::numbers::sqrt2) / 2;
  return gate * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (gate + (0.044715 * gate * gate * gate)))) / 2;
}

std::vector<Result> run_expert(const Experts& layer, const Matrix& values, std::int64_t expert,
                               std::span<const double> x) {
  const Gated h = apply_gate(layer.activation, project(x, matrix_of(layer, values, expert, THINMM_GATE)),
                             project(x, matrix_of(layer, values, expert, THINMM_UP)));
  const Bf16View down = matrix_of(layer, values, expert, THINMM_DOWN);
  // Two inputs in one pass over the weights. The second one's sums start at `second`.
  const auto sum_both = [&](const Values& one, const Values& other, Terms terms) {
    Values both = one;
    both.insert(both.end(), other.begin(), other.end());
    return multiply(both, down, terms);
  };
  const Values sums = sum_both(h.rounded, h.exact, Terms::kSigned);
  const Values magnitudes = sum_both(h.rounded, h.doubts, Terms::kMagnitudes);
  const Values squares = sum_both(h.rounded, h.doubts, Terms::kSquares);
  const std::size_t second = x.size();

  std::vector<Result> results(x.size());
  for (std::int64_t row = 0; row < std::ssize(x) / down.rows; ++row) {
    const bool small_integers =
        layer.probe == Probe::kSums && are_units(std::span(h.rounded).subspan(row * down.cols, down.cols));
    for (std::int64_t i = row * down.rows; i < (row + 1) * down.rows; ++i) {
      const double sum = sums[i];
      const double norm = std::sqrt(squares[i]);
      const double doubt = std::sqrt(squares[second + i]);
      const bool one_bf16_term = magnitudes[i] == norm && rounded(Dtype::kBf16, sum) == sum;
      // A part that BF16 would hold but for an error is rounded by no more than that error.
      const double parts = small_integers || one_bf16_term ? magnitudes[second + i]
                                                           : kBf16Roundoff * (magnitudes[i] + magnitudes[second + i]);
      const double likely_parts = kBf16Roundoff * std::sqrt((kPartSigmas * kPartSigmas * squares[i]) + (4 * sum * sum));
      results[i] = {.value = sums[second + i],
                    .shift = static_cast<float>(sum - sums[second + i]),
                    .norm = static_cast<float>(norm),
                    .doubt = static_cast<float>(doubt),
                    .worst = static_cast<float>(magnitudes[second + i] + parts),
                    .spread = static_cast<float>(std::hypot(kDoubtSigmas * doubt, likely_parts))};
    }
  }
  return results;
}

}  // namespace thinmm::reference::experts
