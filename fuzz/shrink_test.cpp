// The search against made-up faults, whose least failing case is known.
#include "fuzz/shrink.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "fuzz/saved_case.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::fuzz {
namespace {

using harness::Verdict;

Verdict failure(const std::string& kind) { return {.outcome = harness::Outcome::kFailed, .kind = kind}; }

Runner fails_if(const std::function<bool(const Weights&, const Call&)>& fault) {
  return [fault](const Case& test) {
    validate(test);
    const auto hits = [&](const Step& step) { return step.op == Op::kCall && fault(test.plans[step.plan], step.call); };
    return std::ranges::any_of(test.steps, hits) ? failure("exact") : Verdict{};
  };
}

Case cluttered() {
  const Call call{.m = 131, .first_row = 9, .rows = 700, .bias = true, .scale = 3, .x = {.pad = 24, .offset = 3}};
  return {.plans = {{.n = 5, .k = 5}, {.n = 2304, .k = 8197, .seed = 4, .compact = true, .layer = "qkv"}},
          .steps = {{.op = Op::kSync}, {}, {.plan = 1, .stream = 2, .repeats = 9, .call = call}, {}},
          .memory_traffic = true};
}

Case least(std::int64_t n, std::int64_t k, Call call) {
  call.family = XFamily::kOnes;
  return single_call({.n = n, .k = k, .family = WeightFamily::kOnes}, call);
}

TEST(Shrink, KeepsOnlyWhatTheFaultNeeds) {
  const Runner run = fails_if([](const Weights& weights, const Call& call) {
    return weights.k > 512 && weights.k % 64 != 0 && call.rows_of(weights.n) > 16 && call.m > 32 && call.x.pad > 0;
  });
  const Shrunk shrunk = shrink_with(run, cluttered(), failure("row"), 60);
  EXPECT_EQ(shrunk.test, least(17, 513, {.m = 33, .x = {.pad = 1}})) << describe(shrunk.test);
  EXPECT_EQ(shrunk.note, "");
}

TEST(Shrink, FindsTheLeastMultipleOfATile) {
  const Runner run = fails_if([](const Weights& weights, const Call&) { return weights.n % 256 == 0; });
  EXPECT_EQ(shrink_with(run, cluttered(), failure("exact"), 60).test, least(256, 1, {.m = 0}));
}

TEST(Shrink, DoesNotSlideIntoAnotherKindOfFailure) {
  const Runner run = [](const Case& test) { return failure(test.plans.back().k >= 100 ? "guard" : "crash"); };
  EXPECT_EQ(shrink_with(run, cluttered(), failure("guard"), 60).test.plans.back().k, 100);
}

TEST(Shrink, KeepsTheStepsThatAStatefulFaultNeeds) {
  Case test = cluttered();
  test.steps.insert(test.steps.begin() + 1, {.op = Op::kCapture, .graph = 3});
  test.steps.push_back({.op = Op::kReplay, .graph = 3, .repeats = 1000});
  const Runner run = [](const Case& smaller) {
    const auto capture = std::ranges::find(smaller.steps, Op::kCapture, &Step::op);
    const auto replays_often = [&](const Step& step) {
      return step.op == Op::kReplay && step.graph == capture->graph && step.repeats >= 500;
    };
    return std::any_of(capture, smaller.steps.end(), replays_often) ? failure("exact") : Verdict{};
  };
  const Case shrunk = shrink_with(run, test, failure("exact"), 60).test;
  ASSERT_EQ(shrunk.steps.size(), 2);
  EXPECT_EQ(shrunk.steps[1].repeats, 500);
  EXPECT_EQ(shrunk.plans.size(), 1);
}

TEST(Shrink, LeavesTheDataOfAMetamorphicCaseAlone) {
  Case test = cluttered();
  test.same_bits = true;
  const Runner run = [](const Case& smaller) { return smaller.same_bits ? failure("same-bits") : Verdict{}; };
  EXPECT_EQ(shrink_with(run, test, failure("same-bits"), 60).test.plans[0].family, WeightFamily::kNormal);
}

TEST(Shrink, SaysWhenTimeRanOut) {
  const Shrunk shrunk = shrink_with([](const Case&) { return failure("crash"); }, cluttered(), failure("crash"), 0);
  EXPECT_EQ(shrunk.test, cluttered());
  EXPECT_THAT(shrunk.note, testing::HasSubstr("ran out of time"));
}

TEST(SavedCase, ComesBackAndItsLineIsQuotedForAShell) {
  const test::Scratch scratch;
  const Rerun rerun{.folder = scratch.path("failures"), .options = {"--candidate", "it's $HOME.so"}};
  const std::string line = save_failure(cluttered(), failure("guard"), rerun);
  const std::vector<std::string> files = find_case_files({rerun.folder});
  ASSERT_EQ(files.size(), 1);
  EXPECT_EQ(load_case(files[0]), cluttered());
  EXPECT_EQ(line, "thinmm replay " + files[0] + R"( --candidate 'it'\''s $HOME.so')");
}

TEST(SavedCase, IsPrintedIfItCannotBeWritten) {
  const test::Scratch scratch;
  const std::string text = save_failure(cluttered(), failure("guard"), {.folder = scratch.write("file", "")});
  EXPECT_EQ(reference::parse_case(text.substr(text.find('{'))), cluttered());
}

}  // namespace
}  // namespace thinmm::fuzz
