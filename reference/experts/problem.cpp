#include "reference/experts/problem.hpp"

#include <algorithm>
#include <cmath>

#include "reference/bounds.hpp"

namespace thinmm::reference::experts {
namespace {

// An output that FP32 leaves in doubt, such as one of very negative gates, is measured against this many times that.
constexpr double kDoubtsInNorm = 256;

constexpr double squared(double value) { return value * value; }

}  // namespace

void ExpertsProblem::expect(std::int64_t row, ExpectedRow& expected) const {
  const std::vector<Share>& shares = tokens[static_cast<std::size_t>(row)];
  const auto count = static_cast<std::size_t>(cols);
  // Up to four parts of each slot are weighted and added.
  const double summation =
      summation_share(static_cast<double>(layer.inner)) + (8 * static_cast<double>(layer.top_k) * kRoundoff);
  expected.values.resize(count);
  expected.norms.resize(count);
  expected.slacks.resize(count);
  expected.terms = std::ssize(shares) * layer.inner;
  expected.underflow = 4 * static_cast<double>(shares.empty() ? 0 : layer.top_k * layer.inner) * kLeastNormal;
  for (std::size_t j = 0; j < count; ++j) {
    double value = 0, shift = 0, norms = 0, worst = 0, spreads = 0, sizes = 0;
    for (const Share& share : shares) {
      const Result& result = (*share.results)[j];
      value += share.weight * result.value;
      shift += share.weight * result.shift;
      norms += squared(share.magnitude) * (squared(result.norm) + squared(kDoubtsInNorm * result.doubt));
      worst += share.magnitude * result.worst;
      spreads += squared(share.magnitude * result.spread);
      sizes += share.magnitude * (result.norm + std::abs(result.value) + result.worst);
    }
    const double roundings = random_signs ? std::min(worst, std::sqrt(spreads)) : worst;
    expected.values[j] = value;
    expected.norms[j] = std::sqrt(norms);
    expected.slacks[j] = std::abs(shift) + roundings + (summation * sizes) + expected.underflow;
  }
}

std::string ExpertsProblem::likely_cause(const WrongElements& wrong, std::int64_t /*variant*/) const {
  const auto is_slight = [](const WrongElement& element) {
    return std::abs(element.got - element.value) < 0x1p-5 * (element.norm + std::abs(element.value));
  };
  // Only this probe leaves so little slack that a rounding shows and yet has sums to round.
  if (layer.probe != Probe::kActivation || wrong.sample.empty()) return {};
  if (10 * std::ranges::count_if(wrong.sample, is_slight) < 9 * std::ssize(wrong.sample)) return {};
  return "a rounding or an approximation that experts.h does not state; --level challenge admits more";
}

}  // namespace thinmm::reference::experts
