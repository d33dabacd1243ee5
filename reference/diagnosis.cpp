#include "reference/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "reference/bounds.hpp"
#include "reference/random.hpp"

namespace thinmm::reference {
namespace {

constexpr std::int64_t kMapRows = 64;
constexpr std::int64_t kMapCols = 128;

struct Element : WrongElement {
  double ratio = -1;

  [[nodiscard]] double distance() const {
    const double difference = std::abs(got - value);
    return std::isnan(difference) ? std::numeric_limits<double>::infinity() : difference;
  }
  [[nodiscard]] bool worse_than(const Element& other) const {
    return ratio != other.ratio ? ratio > other.ratio : distance() > other.distance();
  }
};

// The rows, or the columns, that hold a wrong element.
class Axis {
 public:
  explicit Axis(std::int64_t size) : wrong_(static_cast<std::size_t>(size)) {}

  void mark(std::int64_t index) { wrong_[static_cast<std::size_t>(index)] = true; }

  // Empty if they show no pattern.
  [[nodiscard]] std::string pattern(const char* noun, bool tiled) const {
    const std::int64_t size = std::ssize(wrong_);
    std::int64_t first = -1;
    std::int64_t last = -1;
    std::int64_t count = 0;
    std::int64_t period = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      if (!wrong_[static_cast<std::size_t>(i)]) continue;
      if (count++ == 0) first = i;
      last = i;
      period = std::gcd(period, i - first);
    }
    if (count == 0 || count == size) return {};
    if (count == 1) return last == size - 1 ? fmt::format("last {} only", noun) : fmt::format("{} {} only", noun, last);
    if (period > 1 && count >= 4) return fmt::format("only {}s that are {} modulo {}", noun, first % period, period);
    const auto tile = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(first ^ last) + 1));
    if (tiled && tile >= 8 && tile <= 256 && tile < size && count * 2 >= tile) {
      return fmt::format("one {} tile of {} ({}s {} to {})", noun, tile, noun, first, last);
    }
    const bool solid = count == last - first + 1 && count < size - 2;
    return solid || (last - first) * 2 < size ? fmt::format("{}s {} to {} only", noun, first, last) : "";
  }

 private:
  std::vector<bool> wrong_;
};

// Elements come row by row.
class Sampler {
 public:
  void add(const WrongElement& element) {
    constexpr std::size_t kSampleSize = 32;
    wrong_.rows += std::exchange(last_row_, element.row) != element.row ? 1 : 0;
    wrong_.has_single_term |= element.terms == 1;
    const auto slot = static_cast<std::size_t>(random_.between(0, wrong_.count++));
    if (wrong_.sample.size() < kSampleSize) {
      wrong_.sample.push_back(element);
    } else if (slot < kSampleSize) {
      wrong_.sample[slot] = element;
    }
  }

  [[nodiscard]] const WrongElements& wrong() const { return wrong_; }

 private:
  WrongElements wrong_;
  std::int64_t last_row_ = -1;
  Random random_{0};
};

std::string describe_element(const Element& element, Dtype dtype) {
  const bool unwritten = std::bit_cast<std::uint32_t>(element.got) >> 16U == kUnwritten;
  const std::string got = unwritten ? "the NaN that y held before the call" : fmt::format("{:.9g}", element.got);
  std::string expected = "Inf or NaN";
  if (std::isfinite(element.value)) {
    expected = element.slack == 0 ? fmt::format("exactly {:.9g}", rounded(dtype, element.value))
                                  : fmt::format("{:.9g} +- {:.2g} before rounding", element.value, element.slack);
  }
  return fmt::format("\nworst element: row {}, column {}: got {}, expected {}", element.row, element.col, got,
                     expected);
}

std::string describe_pattern(const Axis& rows, const Axis& cols, std::int64_t wrong, std::int64_t size) {
  std::string text = fmt::format("\n{} of {} elements are wrong", wrong, size);
  const char* separator = ": ";
  for (const std::string& pattern : {rows.pattern("row", false), cols.pattern("column", true)}) {
    if (pattern.empty()) continue;
    text += separator + pattern;
    separator = ", ";
  }
  return text;
}

}  // namespace

void diagnose(const Problem& problem, const Matrix& y, std::int64_t variant, Violation& violation) {
  ErrorMap map{y.rows(), y.cols(), std::min(y.rows(), kMapRows), std::min(y.cols(), kMapCols)};
  map.cells.resize(static_cast<std::size_t>(map.rows * map.cols));
  Axis rows(y.rows());
  Axis cols(y.cols());
  Element worst;
  ExpectedRow expected;
  Sampler sampler;
  for (std::int64_t i = 0; i < y.rows(); ++i) {
    problem.expect(i + variant, expected);
    for (std::int64_t j = 0; j < y.cols(); ++j) {
      const auto index = static_cast<std::size_t>(j);
      Element element{
          {i, j, y.at(i, j), expected.values[index], expected.slacks[index], expected.norms[index], expected.terms}};
      element.ratio = element_ratio(y.dtype(), element.got, element.value, element.slack);
      double& cell = map.cells[static_cast<std::size_t>((i * map.rows / map.m * map.cols) + (j * map.cols / map.n))];
      cell = std::max(cell, element.ratio);
      if (element.worse_than(worst)) worst = element;
      if (element.ratio <= 1) continue;
      rows.mark(i);
      cols.mark(j);
      sampler.add(element);
    }
  }
  violation.message += describe_element(worst, y.dtype());
  const WrongElements& wrong = sampler.wrong();
  if (wrong.count > 0) violation.message += describe_pattern(rows, cols, wrong.count, y.rows() * y.cols());
  violation.map = std::move(map);
  violation.cause = problem.likely_cause(wrong, variant);
}

}  // namespace thinmm::reference
