#include "sm90/experts/schedule.hpp"

#include <gtest/gtest.h>

namespace thinmm::sm90::experts {
namespace {

const char* route(const format::PackedExperts& layer, std::int64_t m, std::int64_t top_k, bool invariant = false) {
  return Schedule::of(layer, m, top_k, invariant).name();
}

TEST(ExpertsSchedule, SplitsALongDownLessAsItsTokensGrow) {
  const auto mixtral = format::PackedExperts::of(8, 4096, 7168);
  EXPECT_STREQ(route(mixtral, 256, 2), "grouped:split=4");
  EXPECT_STREQ(route(mixtral, 320, 2), "grouped:split=3");
  EXPECT_STREQ(route(mixtral, 512, 2), "grouped:width=192");
}

TEST(ExpertsSchedule, LeavesEachPartEightStages) {
  EXPECT_STREQ(route(format::PackedExperts::of(8, 512, 4096), 24, 2), "grouped:split=4");
  EXPECT_STREQ(route(format::PackedExperts::of(8, 512, 3072), 24, 3), "grouped:split=3");
  EXPECT_STREQ(route(format::PackedExperts::of(16, 256, 2048), 24, 9), "grouped:split=2");
  EXPECT_STREQ(route(format::PackedExperts::of(16, 256, 1920), 24, 9), "grouped");
}

TEST(ExpertsSchedule, NeverSplitsABatchInvariantPlan) {
  for (const std::int64_t m : {1, 8, 320}) {
    EXPECT_STREQ(route(format::PackedExperts::of(8, 4096, 7168), m, 2, true), "grouped");
  }
}

}  // namespace
}  // namespace thinmm::sm90::experts
