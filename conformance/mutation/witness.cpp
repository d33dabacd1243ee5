#include "conformance/mutation/witness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <stdexcept>
#include <vector>

#include "conformance/mutation/kernel.hpp"
#include "reference/random.hpp"

namespace thinmm::mutation {
namespace {

constexpr std::uint16_t kGuard = 0x7fb3;  // a NaN, alone and twice over

// A value for each measure: the trigger's example, or else a small default.
class Setting {
 public:
  explicit Setting(const Mutation& mutation) {
    for (const Condition& condition : mutation.trigger)
      values_.at(static_cast<std::size_t>(condition.measure)) = condition.example;
    // So that an earlier call can differ in either.
    if (mutation.stale) values_[static_cast<std::size_t>(Measure::kSliced)] = 1;
    if (mutation.stale || (*this)[Measure::kBiasEntry] >= 0) values_[static_cast<std::size_t>(Measure::kBias)] = 1;
  }
  std::int64_t operator[](Measure measure) const { return values_.at(static_cast<std::size_t>(measure)); }

 private:
  std::array<std::int64_t, static_cast<std::size_t>(Measure::kCount)> values_{9, 17, 48, 256, 256, 256, 0, 0,  0,  1,
                                                                              0, 0,  0,  0,   0,   0,   0, -1, -1, -1};
};

// A matrix among guard words.
class Operand {
 public:
  Operand(std::int64_t rows, std::int64_t cols, bool f32, std::int64_t pad, std::int64_t alignment)
      : rows_(rows),
        cols_(cols),
        pitch_(cols + pad),
        element_words_(f32 ? 2 : 1),
        words_((rows * pitch_ * element_words_) + 512, kGuard) {
    const auto address = reinterpret_cast<std::uintptr_t>(words_.data());
    first_ = static_cast<std::int64_t>(256 + (-address % 256) + (std::max(alignment, 2 * element_words_) % 256)) / 2;
  }

  [[nodiscard]] void* data() { return &words_[first_]; }
  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] const std::vector<std::uint16_t>& words() const { return words_; }

  // The value must fit BF16.
  void set(std::int64_t row, std::int64_t col, float value) {
    const std::span<std::uint16_t> words = element(row, col);
    words.front() = 0;
    words.back() = static_cast<std::uint16_t>(bits_of(value) >> 16U);
  }

  // Whole numbers from -largest to largest, but no zero; with a pattern, rows 1 and 3 of every 4 get it.
  void fill(std::int64_t largest, std::int64_t pattern = -1) {
    reference::Random random{static_cast<std::uint64_t>(largest)};
    std::vector<float> row(cols_);
    for (std::int64_t i = 0; i < rows_; ++i) {
      const bool planted = pattern >= 0 && i % 2 == 1;
      if (!planted || static_cast<Pattern>(pattern) != Pattern::kRepeated) {
        for (float& value : row) value = random.sign() * static_cast<float>(random.between(1, largest));
      }
      if (planted) plant(static_cast<Pattern>(pattern), row);
      for (std::int64_t j = 0; j < cols_; ++j) set(i, j, row[j]);
    }
  }

  // Wipes the elements.
  [[nodiscard]] bool only_elements_changed() {
    for (std::int64_t i = 0; i < rows_ * cols_; ++i) std::ranges::fill(element(i / cols_, i % cols_), kGuard);
    return std::ranges::count(words_, kGuard) == std::ssize(words_);
  }

 private:
  std::span<std::uint16_t> element(std::int64_t row, std::int64_t col) {
    return std::span(words_).subspan(first_ + (((row * pitch_) + col) * element_words_), element_words_);
  }

  static void plant(Pattern pattern, std::vector<float>& row) {
    const auto middle = row.begin() + 16;
    if (pattern == Pattern::kZero) std::ranges::fill(row, 0.0F);
    if (pattern == Pattern::kZeroBlock) std::fill_n(middle, 16, 0.0F);
    if (pattern == Pattern::kNegativeZero) *middle = -0.0F;
    if (pattern == Pattern::kSubnormal) *middle = 0x1p-130F;
    if (pattern == Pattern::kOutlier) *middle = 0x1p6F;
    if (pattern == Pattern::kMassive) *middle = 0x1p13F;
    if (pattern == Pattern::kConstant) std::ranges::fill(row, 3.0F);
    if (pattern == Pattern::kBesideNan) *middle = NAN;
    for (float& value : row) {
      if (pattern == Pattern::kSmall) value *= 0x1p-17F;
      if (pattern == Pattern::kOneSign) value = std::abs(value);
    }
  }

  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t pitch_;
  std::int64_t element_words_;
  std::vector<std::uint16_t> words_;
  std::int64_t first_ = 0;
};

// By the textbook bound, which holds for any order of summation. Small integers sum exactly.
bool is_wrong(const Product& p, std::int64_t row, std::int64_t col) {
  double sum = p.call.bias != nullptr ? load(p.call.bias, p.y_is_f32(), col) : 0;
  double magnitudes = std::abs(sum);
  bool integers = true;
  for (std::int64_t i = 0; i < p.weights.k; ++i) {
    const double term = double{p.x(row, i)} * p.w(col, i);
    sum += term;
    magnitudes += std::abs(term);
    integers = integers && term == std::trunc(term);
  }
  const float got = p.y(row, col);
  if (!std::isfinite(sum) || !std::isfinite(got)) return std::isfinite(sum) != std::isfinite(got);
  const double slack =
      integers && magnitudes < 0x1p24 ? 0 : static_cast<double>(p.weights.k + 1) * 0x1p-23 * magnitudes;
  const auto rounded = [&](double value) {
    return p.y_is_f32() ? static_cast<float>(value) : round_to_bf16(static_cast<float>(value));
  };
  return got < rounded(sum - slack) || got > rounded(sum + slack);
}

// With another value of one argument, at which it stays within the operands' guards.
Product earlier_than(Product p, Argument argument) {
  if (argument == Argument::kX) p.call.x = static_cast<const std::uint16_t*>(p.call.x) - 8;
  if (argument == Argument::kM) --p.call.m;
  if (argument == Argument::kLdx) --p.call.ldx;
  if (argument == Argument::kY) p.call.y = static_cast<std::uint16_t*>(p.call.y) - 8;
  if (argument == Argument::kLdy) --p.call.ldy;
  if (argument == Argument::kFirstRow) --p.call.first_row;
  if (argument == Argument::kRows) --p.call.rows;
  if (argument == Argument::kBias) p.call.bias = nullptr;
  return p;
}

// Empty if nothing is.
std::string what_is_wrong(const Mutation* mutation, const Setting& is) {
  const auto flag = [&](Measure measure, thinmm_flags bit) { return is[measure] != 0 ? std::uint32_t{bit} : 0U; };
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
  const Product p{{.flags = flag(Measure::kYF32, THINMM_Y_F32) | flag(Measure::kCompact, THINMM_COMPACT) |
                            flag(Measure::kBatchInvariant, THINMM_BATCH_INVARIANT),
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
    if (is_wrong(p, i / rows, i % rows)) return fmt::format("y[{}, {}] is wrong", i / rows, i % rows);
  }
  return y.only_elements_changed() ? "" : "memory beside y changed";
}

}  // namespace

std::optional<std::string> find_witness(const Mutation& mutation) {
  const Setting setting(mutation);
  const std::string wrong = what_is_wrong(&mutation, setting);
  if (wrong.empty()) return std::nullopt;
  if (!what_is_wrong(nullptr, setting).empty())
    throw std::logic_error("a false witness against: " + describe(mutation));
  return fmt::format("M={} N={} K={}: {}", setting[Measure::kM], setting[Measure::kN], setting[Measure::kK], wrong);
}

}  // namespace thinmm::mutation
