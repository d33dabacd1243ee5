#include "perf/statistics/bootstrap.hpp"

#include <gtest/gtest.h>

#include "perf/sampling/synthetic_sampler.hpp"

namespace thinmm::perf {
namespace {

Batch sample(SyntheticSampler& card, std::int64_t copies, std::int64_t rounds) {
  return card.measure({.points = {{0, 1}}, .copies = copies, .rounds = rounds});
}

Estimate speedup_of(SyntheticSampler& card, std::int64_t copies = 12, std::int64_t rounds = 16) {
  return compare_pairs(sample(card, copies, rounds).points[0].pairs, Resampled(2)).speedup.estimate();
}

TEST(Statistics, MedianOfOddAndEvenCounts) {
  EXPECT_EQ(median({9, 1, 4}), 4);
  EXPECT_EQ(median({9, 1, 4, 2}), 3);
  EXPECT_THROW(median({}), std::invalid_argument);
}

TEST(Statistics, TakesTheReplayCostOffBothSides) {
  const std::vector<Pair> pairs{{12, 7, 0}, {12, 7, 1}};
  const Comparison comparison = compare_pairs(pairs, Resampled(2));
  EXPECT_DOUBLE_EQ(comparison.speedup.value(), 2);
  EXPECT_DOUBLE_EQ(comparison.raw_speedup, 12.0 / 7);
  EXPECT_DOUBLE_EQ(comparison.baseline_us, 10);
  EXPECT_DOUBLE_EQ(comparison.candidate_us(), 5);
}

TEST(Statistics, ReplayCostIsTwiceOneKernelLessTwo) {
  const std::vector<Pair> pairs{{3.5, 5, 0}, {3.5, 5, 1}};
  EXPECT_DOUBLE_EQ(replay_cost(pairs).value(), 2);
}

TEST(Statistics, OneGroupGivesNoInterval) {
  const std::vector<Pair> pairs{{12, 7, 0}, {12, 7, 0}};
  EXPECT_THROW(compare_pairs(pairs, Resampled(0)), std::invalid_argument);
}

TEST(Statistics, DriftDoesNotMoveTheRatio) {
  SyntheticSampler card;
  card.drift = 0.0005;  // the card ends half as slow again as it began
  EXPECT_NEAR(speedup_of(card).value, 1.5, 0.005);
}

TEST(Statistics, OutliersDoNotMoveTheRatio) {
  SyntheticSampler card;
  card.outliers = 0.1;
  const Estimate speedup = speedup_of(card);
  EXPECT_NEAR(speedup.value, 1.5, 0.01);
  EXPECT_LT(speedup.relative_half_width(), 0.01);
}

TEST(Statistics, AFavourableOrderGainsNothing) {
  SyntheticSampler card;
  card.speedup = [](const Point&) { return 1.0; };
  card.second_bonus_us = 0.3;  // a fixed order would show 1.03
  const Estimate speedup = speedup_of(card);
  EXPECT_NEAR(speedup.value, 1, 0.01);
  EXPECT_LT(speedup.low, 1);
}

TEST(Statistics, AStrongOrderEffectLeavesTheIntervalTight) {
  SyntheticSampler card;
  card.speedup = [](const Point&) { return 1.0; };
  card.second_bonus_us = 2;  // single pairs read 0.8 or 1.25
  const Estimate speedup = speedup_of(card);
  EXPECT_NEAR(speedup.value, 1, 0.01);
  EXPECT_LT(speedup.relative_half_width(), 0.01);
}

TEST(Statistics, IntervalsCoverTheTruthAboutNineteenTimesInTwenty) {
  for (const std::int64_t copies : {4, 12}) {
    SyntheticSampler card;
    card.placement = 0.02;
    int covered = 0;
    for (int run = 0; run < 400; ++run) {
      const Estimate speedup = speedup_of(card, copies, 4);
      covered += speedup.low <= 1.5 && 1.5 <= speedup.high ? 1 : 0;
    }
    RecordProperty(std::to_string(copies) + " copies", covered);
    EXPECT_GE(covered, 368) << copies << " copies";
    EXPECT_LE(covered, 398) << copies << " copies";
  }
}

TEST(Statistics, CopiesThatAgreeByChanceDoNotHideNoise) {
  SyntheticSampler card;
  card.noise = 0.03;
  int covered = 0;
  for (int run = 0; run < 400; ++run) {
    const Estimate speedup = speedup_of(card, 4, 4);
    covered += speedup.low <= 1.5 && 1.5 <= speedup.high ? 1 : 0;
    // The median of 16 such ratios has a standard error of 1.7%.
    EXPECT_GT(speedup.relative_half_width(), 0.008) << "run " << run;
  }
  EXPECT_GE(covered, 380);
}

TEST(Statistics, MorePairsOnTheSameCopiesDoNotHidePlacement) {
  SyntheticSampler card;
  card.placement = 0.03;
  EXPECT_GT(speedup_of(card, 8, 200).relative_half_width(), 0.01);
  EXPECT_LT(speedup_of(card, 400, 4).relative_half_width(), 0.005);
}

TEST(Statistics, AnUncertainReplayCostWidensTheInterval) {
  const std::vector<Pair> pairs{{12, 7, 0}, {12, 7, 1}, {12, 7, 2}, {12, 7, 3}};
  const std::vector<Pair> costs{{3.3, 5, 0}, {3.45, 5, 1}, {3.55, 5, 2}, {3.7, 5, 3}};
  EXPECT_EQ(compare_pairs(pairs, Resampled(2)).speedup.estimate().relative_half_width(), 0);
  const Estimate speedup = compare_pairs(pairs, replay_cost(costs)).speedup.estimate();
  EXPECT_NEAR(speedup.value, 2, 1e-9);
  EXPECT_LT(speedup.low, 10.4 / 5.4);
  EXPECT_GT(speedup.high, 9.6 / 4.6);
}

TEST(Statistics, ShapesOnTheSameCopiesMoveTogether) {
  SyntheticSampler card;
  card.placement = 0.03;
  const std::vector<Pair> pairs = sample(card, 16, 4).points[0].pairs;
  const auto width_of_mean = [&](std::uint64_t other_family) {
    const Resampled product =
        compare_pairs(pairs, Resampled(2), 0).speedup * compare_pairs(pairs, Resampled(2), other_family).speedup;
    return product.pow(0.5).estimate().relative_half_width();
  };
  EXPECT_GT(width_of_mean(0), 1.2 * width_of_mean(1));
}

}  // namespace
}  // namespace thinmm::perf
