#include "conformance/covering_array.hpp"

#include <gtest/gtest.h>

#include <array>
#include <set>

namespace thinmm::conformance {
namespace {

std::set<std::array<std::size_t, 4>> pairs_in(const std::vector<Levels>& rows) {
  std::set<std::array<std::size_t, 4>> pairs;
  for (const Levels& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) pairs.insert({i, row[i], j, row[j]});
    }
  }
  return pairs;
}

TEST(CoveringArray, HasThePairsOfAllAllowedRowsInFarFewer) {
  const auto allowed = [](const Levels& row) { return row[0] + row[1] + row[2] <= 7; };
  std::vector<Levels> every;
  for (std::size_t i = 0; i < std::size_t{7} * 5 * 4 * 3 * 2; ++i) {
    if (const Levels row{i % 7, i / 7 % 5, i / 35 % 4, i / 140 % 3, i / 420}; allowed(row)) every.push_back(row);
  }
  const std::vector<Levels> rows = covering_array({7, 5, 4, 3, 2}, allowed);
  EXPECT_EQ(pairs_in(rows), pairs_in(every));
  EXPECT_LT(rows.size(), every.size() / 10);
  for (const Levels& row : rows) EXPECT_TRUE(allowed(row));
}

}  // namespace
}  // namespace thinmm::conformance
