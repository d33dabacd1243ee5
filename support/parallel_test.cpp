#include "support/parallel.hpp"

#include <gmock/gmock.h>

#include <stdexcept>
#include <vector>

namespace thinmm::support {
namespace {

constexpr std::int64_t kCostly = 1'000'000;

TEST(ParallelFor, VisitsEachItemOnceEvenWhenNested) {
  constexpr std::int64_t kSide = 37;
  std::vector<int> visits(kSide * kSide);
  parallel_for(kSide, kCostly, [&](std::int64_t first_row, std::int64_t end_row) {
    for (std::int64_t row = first_row; row < end_row; ++row) {
      parallel_for(kSide, kCostly, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t col = begin; col < end; ++col) ++visits[(row * kSide) + col];
      });
    }
  });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(ParallelFor, RethrowsWhatAnotherThreadThrew) {
  const auto fail_first = [](std::int64_t begin, std::int64_t /*end*/) {
    if (begin == 0) throw std::range_error("first");
  };
  EXPECT_THROW(parallel_for(64, kCostly, fail_first), std::range_error);
}

}  // namespace
}  // namespace thinmm::support
