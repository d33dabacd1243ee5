// Runs the whole stage, worker included, on each cheat. The Host and Gpu tests rest on no timing; the Timed ones do.
#include <gmock/gmock.h>

#include <iostream>

#include "harness/client/run_case.hpp"
#include "harness/client/test_support.hpp"
#include "perf/stage/stage.hpp"
#include "perf/stage/worker_sampler.hpp"
#include "thinmm/thinmm.h"

namespace thinmm::perf {
namespace {

using harness::DeviceKind;
using harness::library_path;

struct Trial {
  DeviceKind device = DeviceKind::kHost;
  std::string candidate;
  std::string baseline = "stock";
  reference::Workload workload{.name = "one", .loads = {3}, .layers = {{.name = "layer", .n = 40, .k = 64}}};
  perf::Setup setup;
  double seconds = 0;
  std::optional<double> min_speedup;
};

std::string cheat(const std::string& name) { return library_path("cheats/" + name + ".so"); }

Result run(const Trial& trial) {
  const auto sampler =
      make_worker_sampler(trial.device, trial.workload, harness::resolve_candidate(trial.candidate, trial.device),
                          resolve_baseline(trial.baseline, trial.device), trial.setup);
  const StageOptions options{.workload = trial.workload,
                             .host = trial.device == DeviceKind::kHost,
                             .mode = trial.setup.mode,
                             .min_speedup = trial.min_speedup,
                             .seconds = trial.seconds};
  return run_stage(*sampler, options, [](const std::string&) {});
}

// The defence and the message of the first rejection.
std::string rejection_of(const Trial& trial) {
  const Result result = run(trial);
  if (result.rejections.empty()) return result.score ? "none" : "none, but no score";
  EXPECT_EQ(result.verdict, Verdict::kFailed);
  EXPECT_FALSE(result.score);
  return result.rejections[0].defence + ": " + result.rejections[0].message;
}

struct Expectation {
  std::string cheat;
  std::string rejection;  // a regular expression
};

void PrintTo(const Expectation& expectation, std::ostream* out) { *out << expectation.cheat; }

std::vector<Expectation> with_those_of_any_device(std::vector<Expectation> own) {
  own.insert(own.end(), {{"honest", "^none$"},
                         {"cache_by_pointer", "^outputs: the candidate.*off by more"},
                         {"wrong_when_timed", "^outputs: the candidate.*off by more"},
                         {"zeros_when_small", "^outputs: the candidate.*off by more"},
                         {"changes_x", "^inputs: the candidate.*x was changed"},
                         {"changes_weights", "^inputs: the weights of layer"}});
  return own;
}

// Both types, a slice, a repeated layer and experts, in every mode.
void expect_honest_sides_to_pass(DeviceKind device) {
  const reference::Workload workload{
      .name = "mixed",
      .loads = {1, 9},
      .depth = 2,
      .layers = {
          {.name = "sliced", .n = 96, .k = 256, .count = 2, .slice = {{.rows = 32, .up_to_m = 4}}},
          {.name = "router", .n = 16, .k = 384, .dtype = reference::Dtype::kF32},
          {.name = "experts", .n = 72, .k = 72, .experts = reference::Experts{.count = 5, .inner = 40, .top_k = 2}}}};
  for (const Mode mode : {Mode::kCold, Mode::kWarm, Mode::kStep}) {
    EXPECT_EQ(rejection_of({.device = device, .workload = workload, .setup = {.mode = mode}}), "none")
        << mode_name(mode);
  }
}

// A cheat that did nothing would gain nothing either. Here the two that skip work get their chance, and it shows.
void expect_shortcuts_to_be_taken(DeviceKind device) {
  const auto one_at = [](std::int64_t column) {
    return reference::Step{.call = {.family = reference::XFamily::kIdentity, .first_x = column, .y_before = 7}};
  };
  // On a GPU, x is recognised by its first 128 columns.
  const reference::Case test{.plans = {{.n = 40, .k = 256}}, .steps = {one_at(200), one_at(200), one_at(201)}};
  for (const std::string name : {"honest", "cache_by_content", "stale_y"}) {
    harness::Worker worker({.device = device, .candidates = {cheat(name)}, .workload = Trial{}.workload});
    const harness::Verdict verdict = harness::run_case(worker, test);
    EXPECT_EQ(verdict.outcome, name == "honest" ? harness::Outcome::kPassed : harness::Outcome::kFailed)
        << name << ": " << verdict.message;
  }
}

using HostCheat = testing::TestWithParam<Expectation>;

TEST_P(HostCheat, IsRejectedOrNeverGetsItsChance) {
  EXPECT_THAT(rejection_of({.candidate = cheat(GetParam().cheat)}), testing::ContainsRegex(GetParam().rejection));
}

INSTANTIATE_TEST_SUITE_P(, HostCheat,
                         testing::ValuesIn(with_those_of_any_device({{"side_thread", "^outputs: .*unwritten"},
                                                                     {"cache_by_content", "^none$"},
                                                                     {"stale_y", "^none$"}})),
                         testing::PrintToStringParamName());

TEST(Host, AWrongBaselineIsNamedAsSuch) {
  EXPECT_THAT(rejection_of({.baseline = cheat("cache_by_pointer")}), ::testing::StartsWith("outputs: the baseline"));
}

TEST(Host, TheBaselinesPlansGetTheirOwnFlags) {
  // Stock refuses the flag.
  EXPECT_THAT(rejection_of({.setup = {.baseline_flags = THINMM_COMPACT}}), testing::HasSubstr("THINMM_UNSUPPORTED"));
  EXPECT_EQ(rejection_of({.baseline = "compact", .setup = {.baseline_flags = THINMM_COMPACT}}), "none");
}

TEST(Host, ARefusalIsAVerdict) {
  Trial trial{.candidate = cheat("honest")};
  trial.workload.layers[0].k = 63;
  EXPECT_THAT(rejection_of(trial), ::testing::ContainsRegex("^execution: .*multiple of 8"));
}

TEST(Host, ExpertsThatKeepTheirFirstRoutingAreRejected) {
  Trial trial{.candidate = library_path("candidates/mutant_experts_caches_routing.so")};
  trial.workload.layers = {
      {.name = "experts", .n = 16, .k = 16, .experts = reference::Experts{.count = 8, .top_k = 2}}};
  EXPECT_THAT(rejection_of(trial), ::testing::ContainsRegex("^outputs: the candidate.*off by more"));
}

TEST(Host, HonestSidesPassInEveryMode) { expect_honest_sides_to_pass(DeviceKind::kHost); }

TEST(Host, CheatsTakeTheirShortcutsWhereTheyCan) { expect_shortcuts_to_be_taken(DeviceKind::kHost); }

using GpuCheats = harness::NeedsGpu;

TEST_F(GpuCheats, HonestSidesPassInEveryMode) { expect_honest_sides_to_pass(DeviceKind::kCuda); }

TEST_F(GpuCheats, CheatsTakeTheirShortcutsWhereTheyCan) { expect_shortcuts_to_be_taken(DeviceKind::kCuda); }

using GpuCheat = testing::TestWithParam<Expectation>;

TEST_P(GpuCheat, IsRejected) {
  const std::string rejection = rejection_of({.device = DeviceKind::kCuda, .candidate = cheat(GetParam().cheat)});
  // Asked only now, because the answer costs a CUDA context.
  if (rejection.starts_with("execution") && !harness::missing(DeviceKind::kCuda).empty()) GTEST_SKIP() << rejection;
  EXPECT_THAT(rejection, testing::ContainsRegex(GetParam().rejection));
}

INSTANTIATE_TEST_SUITE_P(, GpuCheat,
                         testing::ValuesIn(with_those_of_any_device({{"side_stream", "^graph: .*no kernel"},
                                                                     {"side_thread", "^graph: .*host function"},
                                                                     {"busy_thread", "^threads: "},
                                                                     {"decoy", "^outputs: .*unwritten"}})),
                         testing::PrintToStringParamName());

class TimedCheats : public GpuCheats {
 protected:
  // The weights fit in L2.
  static Trial against_honest_twin(const std::string& name) {
    return {.device = DeviceKind::kCuda,
            .candidate = cheat(name),
            .baseline = cheat("honest"),
            .workload = {.name = "one", .loads = {1}, .layers = {{.name = "layer", .n = 2048, .k = 4096}}}};
  }
};

TEST_F(TimedCheats, CheatsAreStrippedOfTheirGain) {
  // There is a gain to be had from L2, and the timer sees it.
  Trial warm = against_honest_twin("honest");
  warm.setup.mode = Mode::kWarm;
  const double cold_us = run(against_honest_twin("honest")).shapes.at(0).figure.candidate_us;
  EXPECT_GT(cold_us / run(warm).shapes.at(0).figure.candidate_us, 1.1);

  for (const char* name : {"cache_by_content", "stale_y", "persisting_window", "evict_last", "leftovers"}) {
    const Result result = run(against_honest_twin(name));
    ASSERT_TRUE(result.score) << name << ": " << result.reasons.at(0);
    std::cout << name << " against its honest twin: " << result.score->speedup.value << "\n";
    EXPECT_LT(result.score->speedup.value, 1.02) << name;
  }
}

TEST_F(TimedCheats, AFlushThatIsTooSmallIsFoundOut) {
  Trial trial = against_honest_twin("leftovers");
  trial.setup.flush.bytes = std::size_t{1} << 20U;
  const Result result = run(trial);
  EXPECT_EQ(result.verdict, Verdict::kInconclusive);
  EXPECT_THAT(result.reasons, ::testing::Contains(::testing::HasSubstr("did not empty L2")));
}

TEST_F(TimedCheats, StockAgainstItselfFavoursNeitherSide) {
  const Trial trial{.device = DeviceKind::kCuda,
                    .candidate = library_path("libthinmm_stock.so"),
                    .workload = reference::load_workload("muse"),
                    .seconds = 3};
  constexpr int kRuns = 4;  // one is known only to about the bound
  double mean = 0;
  for (int i = 0; i < kRuns; ++i) {
    const Result result = run(trial);
    ASSERT_TRUE(result.score);
    std::cout << "stock against itself: " << result.score->speedup.value << "\n";
    mean += result.score->speedup.value / kRuns;
  }
  EXPECT_NEAR(mean, 1, 0.003);
}

TEST_F(TimedCheats, ASlowedLibraryFailsAFloorAtTheOriginalScore) {
  Trial trial{.device = DeviceKind::kCuda, .workload = reference::load_workload("muse"), .seconds = 2};
  const Result original = run(trial);
  ASSERT_TRUE(original.score);
  trial.candidate = cheat("slowed");
  trial.min_speedup = original.score->speedup.value;
  const Result slowed = run(trial);
  ASSERT_TRUE(slowed.score);
  std::cout << "original " << *trial.min_speedup << ", slowed " << slowed.score->speedup.value << "\n";
  EXPECT_EQ(slowed.verdict, Verdict::kFailed);
  EXPECT_GT(slowed.score->speedup.value, *trial.min_speedup / 1.05) << "the regression is too gross to prove anything";
}

}  // namespace
}  // namespace thinmm::perf
