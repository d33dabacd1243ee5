#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "reference/bounds.hpp"
#include "reference/projection/problem.hpp"

namespace thinmm::reference::projection {
namespace {

constexpr std::size_t kFewestTelling = 4;  // fewer elements may fit a fault by chance

float unchanged(float value) { return value; }
float flushed(float value) { return std::abs(value) < std::numeric_limits<float>::min() ? 0 : value; }
float as_bf16(double value) { return rounded(Dtype::kBf16, value); }

float truncated(double value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0xffff0000U);
}

// 11 bits, and none below 2^-24.
double as_fp16(double value) {
  if (!std::isnormal(value)) return value;
  const int last_bit = std::max(std::ilogb(value) - 10, -24);
  return std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
}

class Evidence {
 public:
  Evidence(const ProjectionProblem& problem, std::int64_t variant, const std::vector<WrongElement>& sample)
      : problem_(problem), variant_(variant), sample_(sample) {}

  // Weights or x that are changed one by one.
  [[nodiscard]] bool fits_inputs(float (*change_x)(float), float (*change_w)(float)) const {
    return explains([&](const WrongElement& element) {
      double sum = bias(element);
      for (std::int64_t i = 0; i < k(); ++i) sum += double{change_x(x(element, i))} * change_w(w(element, i));
      return gives(element, sum);
    });
  }

  [[nodiscard]] std::string last_rounding() const {
    // Any fault may give a zero.
    if (explains([&](const WrongElement& e) {
          return e.got != 0 && e.got == as_fp16(e.got) &&
                 e.got >= rounded(problem_.y_dtype, as_fp16(e.value - e.slack)) &&
                 e.got <= rounded(problem_.y_dtype, as_fp16(e.value + e.slack));
        })) {
      return "a result that passed through FP16";
    }
    if (problem_.y_dtype == Dtype::kF32) {
      const auto narrowed = [](const WrongElement& element) { return element.got == as_bf16(element.value); };
      if (explains(narrowed)) return "an FP32 result that passed through BF16";
      return {};
    }
    if (explains([](const WrongElement& element) {
          return element.got >= truncated(element.value - element.slack) &&
                 element.got <= truncated(element.value + element.slack);
        })) {
      return "y is truncated to BF16, not rounded to nearest";
    }
    if (explains([](const WrongElement& element) { return element.got == as_bf16(element.value * (1 + 0x1p-20)); })) {
      return "ties are rounded away from zero, not to even";
    }
    return {};
  }

  [[nodiscard]] std::string misplaced_bias() const {
    if (!problem_.call.bias) return {};
    const auto fits = [&](const std::function<double(double sum, double bias)>& add) {
      return explains([&](const WrongElement& e) { return gives(e, add(e.value - bias(e), bias(e))); });
    };
    if (fits([](double sum, double) { return sum; })) return "the bias is left out";
    if (fits([](double sum, double bias) { return as_bf16(sum) + bias; }))
      return "the bias is added after the rounding";
    if (fits([](double sum, double bias) { return sum + as_bf16(bias); })) return "the bias is rounded to BF16";
    return {};
  }

  // Zero fits any cut before a lone term, so it tells only where `whole_rows` are wrong and the cut is near the end.
  [[nodiscard]] std::string dropped_terms(bool whole_rows) const {
    std::vector<std::size_t> fit_cut(static_cast<std::size_t>(k()));
    std::vector<std::size_t> fit_gap(fit_cut);
    for (const WrongElement& element : sample_) {
      double head = 0;
      for (std::int64_t i = 0; i < k(); ++i) {
        const double term = double{x(element, i)} * w(element, i);
        const bool telling = head != 0 || (whole_rows && 4 * i >= 3 * k());
        fit_cut[static_cast<std::size_t>(i)] += telling && gives(element, head + bias(element)) ? 1 : 0;
        fit_gap[static_cast<std::size_t>(i)] += element.terms > 2 && gives(element, element.value - term) ? 1 : 0;
        head += term;
      }
    }
    if (const std::int64_t cut = roundest_fit(fit_cut); cut > 0) {
      return fmt::format("a dropped tail: the sums stop after {} of {} terms", cut, k());
    }
    // That data is made so that a rounded partial sum loses one whole term.
    if (problem_.call.family == XFamily::kCancellation) return {};
    if (const std::int64_t gap = roundest_fit(fit_gap); gap >= 0 && !fits_by_chance(fit_gap))
      return fmt::format("the term at k = {} is left out", gap);
    return {};
  }

  // Far more than FP32 sums lose, and no more than hundreds of roundings to BF16 do.
  [[nodiscard]] bool errors_are_of_bf16_size() const {
    return explains([](const WrongElement& element) {
      const double share = std::abs(element.got - element.value) / (element.norm + std::abs(element.value));
      return share > 0x1p-20 && share < 0x1p-5;
    });
  }

 private:
  [[nodiscard]] std::int64_t k() const { return problem_.x.cols(); }
  [[nodiscard]] float x(const WrongElement& e, std::int64_t i) const { return problem_.x.at(e.row + variant_, i); }
  [[nodiscard]] float w(const WrongElement& e, std::int64_t i) const {
    return problem_.pool->w().at(problem_.call.first_row + e.col, i);
  }
  [[nodiscard]] double bias(const WrongElement& e) const { return problem_.call.bias ? problem_.side.at(0, e.col) : 0; }

  [[nodiscard]] bool gives(const WrongElement& element, double sum) const {
    return within(problem_.y_dtype, element.got, sum, element.slack);
  }

  // Not all: a sum close to a tie may have been rounded the other way.
  [[nodiscard]] bool enough(std::size_t fitting) const { return 10 * fitting >= 9 * sample_.size(); }

  [[nodiscard]] bool explains(const std::function<bool(const WrongElement&)>& fits) const {
    return enough(static_cast<std::size_t>(std::ranges::count_if(sample_, fits)));
  }

  // An error as small as a rounding is matched by many of an element's terms, so some k may match a few elements.
  [[nodiscard]] bool fits_by_chance(const std::vector<std::size_t>& fitting) const {
    const auto best = static_cast<double>(std::ranges::max(fitting));
    const double others = std::accumulate(fitting.begin(), fitting.end(), 0.0) - best;
    const auto places = static_cast<double>(fitting.size());
    return places * std::pow(others / (places * static_cast<double>(sample_.size())), best) > 1e-3;
  }

  // Of the best places along K, the likeliest edge of a tile; -1 if none fits.
  [[nodiscard]] std::int64_t roundest_fit(const std::vector<std::size_t>& fitting) const {
    const auto merit = [&](std::size_t i) { return std::pair(fitting[i], std::countr_zero(i)); };
    std::size_t best = 0;
    for (std::size_t i = 1; i < fitting.size(); ++i) best = merit(i) >= merit(best) ? i : best;
    return enough(fitting[best]) ? static_cast<std::int64_t>(best) : -1;
  }

  const ProjectionProblem& problem_;
  std::int64_t variant_;
  const std::vector<WrongElement>& sample_;
};

}  // namespace

std::string ProjectionProblem::likely_cause(const WrongElements& wrong, std::int64_t variant) const {
  if (wrong.sample.empty()) return {};
  const Evidence evidence(*this, variant, wrong.sample);
  // These fit nothing by chance, as they need a subnormal input.
  if (evidence.fits_inputs(unchanged, flushed))
    return "subnormal weights were flushed to zero, as --use_fast_math does";
  if (evidence.fits_inputs(flushed, unchanged)) return "subnormals in x were flushed to zero, as --use_fast_math does";
  if (wrong.sample.size() < kFewestTelling) return {};
  const bool whole_rows = 10 * wrong.count >= 9 * wrong.rows * cols;
  for (std::string cause : {evidence.last_rounding(), evidence.misplaced_bias(), evidence.dropped_terms(whole_rows)}) {
    if (!cause.empty()) return cause;
  }
  if (evidence.fits_inputs(unchanged, [](float w) { return as_bf16(w); })) return "FP32 weights are rounded to BF16";
  if (!evidence.errors_are_of_bf16_size()) return {};
  if (wrong.has_single_term) return "the weights lose bits: even a single product is a little off";
  return on_integers() ? "partial sums kept in BF16" : "partial sums kept in BF16, or inputs that lose bits";
}

}  // namespace thinmm::reference::projection
