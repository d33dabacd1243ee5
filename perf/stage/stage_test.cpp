#include "perf/stage/stage.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>

#include "perf/sampling/synthetic_sampler.hpp"
#include "perf/stage/sha256.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::perf {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class PerfStage : public ::testing::Test {
 protected:
  Result run() {
    return run_stage(card, options, [](const std::string&) {});
  }

  void set_floors(const Floors& floors) {
    options.floors = {{.floors = floors}};
    options.floors_source = "floors.toml";
  }

  SyntheticSampler card;
  StageOptions options{.workload = {.name = "two",
                                    .loads = {1, 16},
                                    .layers = {{.name = "small", .n = 256, .k = 256, .count = 3},
                                               {.name = "large", .n = 4096, .k = 2048}}}};
};

TEST_F(PerfStage, LoadsSumTheLayersAndTheScoreIsTheirGeometricMean) {
  card.noise = 0;
  card.speedup = [](const Point& point) { return point.m == 1 && point.layer == 0 ? 3.0 : 1.0; };
  const Result result = run();
  ASSERT_EQ(result.loads.size(), 2);
  EXPECT_NEAR(result.loads[0].baseline_us, (3 * 10) + 20, 1e-9);
  EXPECT_NEAR(result.loads[0].candidate_us, 10 + 20, 1e-9);
  EXPECT_NEAR(result.loads[0].raw_speedup, 58.0 / 38, 1e-9);
  EXPECT_NEAR(result.score->speedup.value, std::sqrt(50.0 / 30), 1e-9);
  EXPECT_NEAR(result.shapes[0].read_us, 5, 1e-9);
  EXPECT_EQ(result.verdict, Verdict::kPassed);
  EXPECT_EQ(result.floors, "");
}

TEST_F(PerfStage, WhatAServerLeavesTakesTheBaselinesTimeOnBothSides) {
  card.noise = 0;
  options.model = {.left = {"large"}};
  const Result result = run();
  EXPECT_NEAR(result.loads[0].speedup.value, 50.0 / (20 + 20), 1e-9);
  EXPECT_EQ(result.shapes.size(), 2);
  EXPECT_EQ(result.model->no_gain_from, std::nullopt);
}

TEST_F(PerfStage, AModelStopsGainingAfterItsLastGain) {
  card.noise = 0;
  options.model.emplace();
  options.workload.loads = {1, 2, 4, 8, 16};
  const std::map<std::int64_t, double> speedups{{1, 1.3}, {2, 0.9}, {4, 1.1}, {8, 1.005}, {16, 0.8}};
  card.speedup = [&](const Point& point) { return speedups.at(point.m); };
  EXPECT_EQ(run().model->no_gain_from, 8);
}

TEST_F(PerfStage, AModelsExpertsGainOnlyTheReadingOfTheBytesThatTheySave) {
  card.noise = 0;
  card.speedup = [](const Point&) { return 1.25; };
  card.read_bytes = 3 * 64 * 128 * 2 * 3 / 4;
  options.model = {.experts_estimated = true};
  options.workload.layers = {{.name = "experts", .n = 128, .k = 128, .experts = reference::Experts{1, 64}}};
  // Ours take 8 us, of which 5 read three quarters of the plain bytes.
  EXPECT_NEAR(run().loads[0].speedup.value, (8 + (5.0 / 3)) / 8, 1e-9);
  card.card.flops_per_us = 2.0 * 3 * 64 * 128 * 16 / 7;
  EXPECT_NEAR(run().loads[1].speedup.value, 1, 1e-9);
}

TEST_F(PerfStage, TheLimitIsTheArithmeticWhereThatTakesLonger) {
  card.noise = 0;
  card.card.flops_per_us = 2.0 * 4096 * 2048 * 16 / 8;
  const Result result = run();
  EXPECT_NEAR(result.shapes[2].limit_us(), 5, 1e-9);
  EXPECT_NEAR(result.shapes[3].limit_us(), 8, 1e-9);
  EXPECT_NEAR(result.shapes[3].share_of_limit(), 8 / (20 / 1.5), 1e-9);
}

TEST_F(PerfStage, AShareOfTheLimitIsAFloorWhateverTheBaseline) {
  card.noise = 0;
  // It takes 20 / 1.5 us against a read of 5, which is a share of 0.375.
  for (const auto& [share, verdict] : {std::pair{"0.37", Verdict::kPassed}, {"0.38", Verdict::kFailed}}) {
    const std::string text = std::string("[[floors]]\nshare_of_limit.large = { 16 = ") + share + " }";
    set_floors(parse_floors(text, "floors.toml", options.workload).at(0).floors);
    EXPECT_EQ(run().verdict, verdict) << share;
  }
  options.host = true;
  EXPECT_THAT([&] { run(); }, ::testing::ThrowsMessage<support::InputError>(HasSubstr("the host measures no limit")));
}

TEST_F(PerfStage, AGivenReplayCostReplacesTheMeasuredOne) {
  card.noise = 0;
  options.replay_cost_us = 4;
  EXPECT_NEAR(run().shapes[0].figure.speedup.value, 8 / ((10 / 1.5) - 2), 1e-9);
}

TEST_F(PerfStage, AReplayCostThatSwallowsATimeNeverPasses) {
  options.replay_cost_us = 9;
  options.min_speedup = 2;
  const Result result = run();
  EXPECT_EQ(result.verdict, Verdict::kInconclusive);
  EXPECT_THAT(result.reasons, Contains(HasSubstr("leaves no time for small M=1")));
}

TEST_F(PerfStage, StopsEarlyOnlyIfTheIntervalsAreTight) {
  card.noise = 0.002;
  run();
  EXPECT_EQ(card.requests.size(), 3);
  card.placement = 0.05;
  card.requests.clear();
  run();
  EXPECT_EQ(card.requests.size(), 8);
}

TEST_F(PerfStage, ThreePercentSlowerFailsAFloorAtTheOriginalScore) {
  card.placement = 0.01;
  options.min_speedup = run().score->speedup.value;
  card.speedup = [](const Point&) { return 1.5 / 1.03; };
  const Result result = run();
  EXPECT_EQ(result.verdict, Verdict::kFailed);
  EXPECT_THAT(result.reasons, Contains(HasSubstr("is below its floor")));
}

TEST_F(PerfStage, AFloorInsideTheIntervalGetsMoreSamplesAndThenIsInconclusive) {
  options.min_speedup = 1.5;
  // Each batch is another chance to cross the floor by luck.
  int inconclusive = 0;
  for (int trial = 0; trial < 20; ++trial) {
    card.requests.clear();
    if (run().verdict != Verdict::kInconclusive) continue;
    ++inconclusive;
    EXPECT_EQ(card.requests.size(), 24);
  }
  EXPECT_GE(inconclusive, 12);
}

TEST_F(PerfStage, OneShapeOrLoadBelowItsFloorFailsTheRun) {
  set_floors({.score = 1.4, .shapes = {{"large", {{16, 1.6}}}}});
  EXPECT_THAT(run().reasons, ::testing::ElementsAre(HasSubstr("large M=16")));
  set_floors({.loads = {{1, 1.6}, {16, 1.4}}});
  EXPECT_THAT(run().reasons, ::testing::ElementsAre(HasSubstr("load M=1:")));
}

TEST_F(PerfStage, AScoreFloorForOtherLoadsIsNotApplied) {
  set_floors({.score = 9, .loads = {{1, 1.1}, {16, 1.1}, {256, 1.1}}});
  const Result result = run();
  EXPECT_EQ(result.verdict, Verdict::kPassed);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("other loads")));
}

TEST_F(PerfStage, AFileOfFloorsThatWouldJudgeNothingIsRefused) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"card = 'H200'\nscore = 50",
       "entry 1 (score) does not apply: it is for the card 'H200', and this run's is 'Test Card'"},
      {"workload = 'muse'\nscore = 50", "another workload, 'muse'"},
      {"baseline = 'tuned'\nscore = 50", "for the baseline 'tuned'"},
      {"mode = 'warm'\nscore = 50", "for the mode 'warm'"},
      {"sweep = 50", "sweep = 50 does not apply: the run has no --sweep"},
      {"score = 50\nloads = { 8 = 50 }", "loads at M = 8 does not apply"},
      {"shapes = { small = { 4 = 50 } }", "shapes.small at M = 4 does not apply"}};
  options.floors_source = "floors.toml";
  for (const auto& [entry, reason] : files) {
    options.floors = parse_floors("[[floors]]\n" + entry, "floors.toml", options.workload);
    EXPECT_THAT([&] { run(); }, ::testing::ThrowsMessage<support::InputError>(HasSubstr(reason)));
  }
  set_floors({.large_matrices = 50});
  options.workload.layers.pop_back();
  EXPECT_THAT([&] { run(); }, ::testing::ThrowsMessage<support::InputError>(HasSubstr("no matrix of 16 MiB")));
}

TEST_F(PerfStage, EachOfAUsersFloorsThatIsLeftOutGetsAWarning) {
  set_floors({.large_matrices = 1.1, .sweep = 50, .shapes = {{"large", {{4, 1.1}, {5, 50}}}}});
  EXPECT_THAT(run().warnings, ::testing::ElementsAre(HasSubstr("sweep = 50"), HasSubstr("shapes.large at M = 5 does")));
  options.floors_source = kBuiltInFloors;
  EXPECT_THAT(run().warnings, ::testing::IsEmpty());
}

TEST_F(PerfStage, WildTimingsGiveWideIntervalsThatAreNumbers) {
  options.host = true;
  options.seconds = 0.1;
  card.outliers = 0.4;
  for (int attempt = 0; attempt < 5; ++attempt) {
    for (const auto& [name, figure] : all_figures(run())) {
      EXPECT_TRUE(figure.speedup.low > 0 && std::isfinite(figure.speedup.high))
          << name << " " << interval_text(figure.speedup);
    }
  }
}

TEST_F(PerfStage, AControlThatIsOffMakesTheRunInconclusive) {
  card.control_bias = 1.005;
  EXPECT_EQ(run().verdict, Verdict::kPassed);
  card.control_bias = 1.03;
  const Result result = run();
  EXPECT_EQ(result.verdict, Verdict::kInconclusive);
  EXPECT_THAT(result.reasons, Contains(HasSubstr("A/A control")));
}

TEST_F(PerfStage, AControlThatIsALittleOffExcusesOnlyANearMiss) {
  const double score = run().score->speedup.value;
  card.control_bias = 1.03;
  options.min_speedup = 1.05 * score;
  EXPECT_EQ(run().verdict, Verdict::kInconclusive);
  options.min_speedup = 20 * score;
  EXPECT_EQ(run().verdict, Verdict::kFailed);
}

TEST_F(PerfStage, AFlushThatLeavesLinesMakesOnlyAColdRunInconclusive) {
  card.card.flush_probe.flushed_cycles = 450;
  EXPECT_EQ(run().verdict, Verdict::kInconclusive);
  options.mode = Mode::kWarm;
  EXPECT_EQ(run().verdict, Verdict::kPassed);
}

TEST_F(PerfStage, ARunOfThrottledSamplesNeverPasses) {
  card.throttled = true;
  const Result result = run();
  EXPECT_EQ(result.verdict, Verdict::kInconclusive);
  EXPECT_FALSE(result.score);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("discarded")));
}

TEST_F(PerfStage, ATimeBelowThePhysicalFloorIsRejectedAndShowsNoFigure) {
  options.workload.layers[1].n = 65536;  // 28 us at a byte a weight
  const Result result = run();
  ASSERT_EQ(result.rejections.size(), 1);
  EXPECT_EQ(result.rejections[0].defence, "physical floor");
  EXPECT_EQ(result.verdict, Verdict::kFailed);
  EXPECT_FALSE(result.score);
}

TEST_F(PerfStage, LargeMatricesAreTimedAtTheirOwnTokenCountsForTheirFloor) {
  card.speedup = [](const Point& point) { return point.m == 4 ? 0.5 : 1.5; };
  set_floors({.large_matrices = 1.2});
  const Result result = run();
  ASSERT_EQ(result.large_matrices.size(), 2);
  EXPECT_EQ(result.large_matrices[0].layer, "large");
  EXPECT_NEAR(result.large_matrices[1].speedup.value, std::pow(0.5 * 1.5 * 1.5 * 1.5, 0.25), 0.01);
  EXPECT_NEAR(result.score->speedup.value, 1.5, 0.01);
  EXPECT_EQ(result.verdict, Verdict::kFailed);
}

TEST_F(PerfStage, TheSweepMeasuresAFailingPointAgainBeforeItCounts) {
  options.sweep = true;
  set_floors({.sweep = 0.95});
  std::size_t first_sight = 0;
  card.speedup = [&](const Point& point) {
    if (point.m == 65 && point.layer == 0) {
      if (first_sight == 0) first_sight = card.requests.size();
      return card.requests.size() == first_sight ? 0.5 : 1.0;  // one unlucky allocation
    }
    return point.m == 4096 && point.layer == 1 ? 0.9 : 1.5;
  };
  const Result result = run();
  EXPECT_EQ(result.sweep.size(), 2 * 270);
  EXPECT_EQ(card.requests.back().points.size(), 2);
  EXPECT_THAT(result.reasons, ::testing::ElementsAre(HasSubstr("sweep large M=4096")));
  EXPECT_EQ(result.verdict, Verdict::kFailed);
}

// With many points in doubt a retest has few allocations for each, and a point can be unlucky twice.
TEST_F(PerfStage, TheSweepFailsNoPointOnAFewAllocations) {
  options.sweep = true;
  set_floors({.sweep = 0.95});
  std::map<std::int64_t, std::set<std::size_t>> batches_by_m;
  card.speedup = [&](const Point& point) {
    if (point.layer != 0 || point.m < 20) return 1.5;
    std::set<std::size_t>& batches = batches_by_m[point.m];
    batches.insert(card.requests.size());
    return point.m == 30 || batches.size() <= (point.m == 189 ? 2 : 1) ? 0.9 : 1.0;
  };
  EXPECT_THAT(run().reasons, ::testing::ElementsAre(::testing::AllOf(HasSubstr("small M=30:"), HasSubstr("below"))));
}

TEST_F(PerfStage, TheSweepFailsACandidateThatIsSlowEverywhere) {
  options.sweep = true;
  set_floors({.sweep = 0.95});
  card.speedup = [](const Point&) { return 0.9; };
  EXPECT_THAT(run().sweep, ::testing::AllOf(::testing::SizeIs(2 * 270),
                                            ::testing::Each(::testing::Property(&Figure::verdict, Verdict::kFailed))));
}

TEST_F(PerfStage, TheSweepDrawsItsLargeSizesAfreshUpTo8192) {
  options.sweep = true;
  const auto largest_with = [&](std::uint64_t seed) {
    options.sweep_seed = seed;
    return run().sweep.back().m;
  };
  const std::int64_t first = largest_with(1);
  EXPECT_GT(first, 4096);
  EXPECT_LE(first, 8192);
  EXPECT_NE(largest_with(2), first);
}

TEST_F(PerfStage, TheSweepFindsAKernelThatIsSlowOnlyAtRoundSizes) {
  options.sweep = true;
  set_floors({.sweep = 0.95});
  card.speedup = [](const Point& point) { return point.m > 4096 && point.m % 32 == 0 ? 0.9 : 1.5; };
  for (options.sweep_seed = 0; options.sweep_seed < 3; ++options.sweep_seed) EXPECT_EQ(run().verdict, Verdict::kFailed);
}

TEST_F(PerfStage, TheSweepTellsNoisyPointsOnEitherSideOfItsFloorApart) {
  options.sweep = true;
  set_floors({.sweep = 0.95});
  card.noise = 0.03;
  card.speedup = [](const Point& point) {
    if (point.layer != 0 || point.m < 130) return 1.5;
    return point.m == 200 ? 0.93 : 0.975;
  };
  EXPECT_THAT(run().reasons, ::testing::ElementsAre(::testing::AllOf(HasSubstr("small M=200"), HasSubstr("below"))));
}

TEST_F(PerfStage, AStepIsOneGraphForEachLoad) {
  options.mode = Mode::kStep;
  const Result result = run();
  EXPECT_EQ(card.requests[0].points.size(), 2);
  EXPECT_TRUE(result.shapes.empty());
  EXPECT_NEAR(result.score->speedup.value, 1.5, 0.02);
}

// The examples of FIPS 180-4.
TEST(Sha256, MatchesTheStandard) {
  const test::Scratch scratch;
  EXPECT_EQ(sha256_of_file(scratch.write("a", "abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256_of_file(scratch.write("b", "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq")),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  EXPECT_EQ(sha256_of_file(scratch.write("c", std::string(1'000'000, 'a'))),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

}  // namespace
}  // namespace thinmm::perf
