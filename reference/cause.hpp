// Names the likely cause of a wrong output: it recomputes some wrong elements as each well-known fault would.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/problem.hpp"
#include "reference/random.hpp"

namespace thinmm::reference {

struct WrongElement {
  std::int64_t row = 0;
  std::int64_t col = 0;
  float got = 0;
  double value = 0;  // this and the rest are as in ExpectedRow
  double slack = 0;
  double norm = 0;
  std::int64_t terms = 0;
};

class CauseFinder {
 public:
  CauseFinder(const Problem& problem, std::int64_t variant) : problem_(&problem), variant_(variant) {}

  // Every wrong element, row by row. A fair sample is kept.
  void add(const WrongElement& element);

  // Empty unless the sample shows one.
  [[nodiscard]] std::string likely_cause() const;

 private:
  const Problem* problem_;
  std::int64_t variant_;
  std::vector<WrongElement> sample_;
  std::int64_t elements_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t last_row_ = -1;
  bool single_product_wrong_ = false;
  Random random_{0};
};

}  // namespace thinmm::reference
