#include "sm90/plain/pair_order.hpp"

#include <gtest/gtest.h>

#include <set>

namespace thinmm::sm90 {
namespace {

TEST(PairOrder, GivesOutEachOfTheFirstJobsOnce) {
  for (const std::uint32_t token_jobs : {1, 2, 3, 7, 66, 300}) {
    for (const std::uint32_t row_jobs : {1, 2, 22, 32, 33, 65535}) {
      const PairOrder order = order_pairs({.token_jobs = token_jobs, .row_jobs = row_jobs});
      const std::uint32_t ordered = std::min(token_jobs * row_jobs, kOrderedPairs);
      std::set<std::uint32_t> jobs;
      for (std::uint32_t i = 0; i < ordered; ++i) jobs.insert(order.at(i).row_job * token_jobs + order.at(i).token_job);
      EXPECT_EQ(jobs.size(), ordered) << token_jobs << " by " << row_jobs;
      EXPECT_EQ(*jobs.rbegin(), ordered - 1) << token_jobs << " by " << row_jobs;
    }
  }
}

// An H200 put clusters 4, 12, 20 and 28 in its first GPC, and 5, 13 and so on in the second.
TEST(PairOrder, ClustersOfOneGpcShareTheirWeights) {
  const PairOrder order = order_pairs({.token_jobs = 2, .row_jobs = 32});
  for (const auto& [one, other] : {std::pair{4, 12}, {20, 28}, {5, 13}, {36, 43}, {50, 57}}) {
    EXPECT_EQ(order.at(one).row_job, order.at(other).row_job) << one << " and " << other;
  }
}

}  // namespace
}  // namespace thinmm::sm90
