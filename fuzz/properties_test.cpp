#include "fuzz/properties.hpp"

#include <gmock/gmock.h>

#include <set>

namespace thinmm::fuzz {
namespace {

constexpr std::uint64_t kCases = 60;

Profile profile_for(harness::Traits traits) {
  Profile profile{.on_gpu = true, .traits = traits, .workload = reference::load_workload("muse")};
  for (const reference::Layer& layer : profile.workload.layers) profile.layers.push_back(weights_of(layer, 1));
  profile.layers_only = traits.workload_only;
  return profile;
}

std::vector<Case> sample(const Profile& profile) {
  std::vector<Case> cases;
  for (const std::string& property : properties_for(profile)) {
    for (std::uint64_t i = 0; i < kCases; ++i) cases.push_back(generate(property, profile, 7, i * 7));
  }
  return cases;
}

TEST(Properties, DependOnTheSeedAndTheIndexAlone) {
  const Profile profile = profile_for({.ours = true});
  for (const std::string& property : property_names()) {
    const Case test = generate(property, profile, 1, 50);
    EXPECT_EQ(generate(property, profile, 1, 50), test);
    EXPECT_NE(generate(property, profile, 2, 50), test);
    EXPECT_NE(generate(property, profile, 1, 150), test);
  }
}

TEST(Properties, GiveValidCasesThatReachEveryKindOfInput) {
  std::set<reference::WeightFamily> weight_families;
  std::set<reference::XFamily> x_families;
  std::set<Op> ops;
  std::set<int> streams;
  std::set<std::int64_t> k_remainders;
  for (const Case& test : sample(profile_for({.ours = true}))) {
    ASSERT_EQ(reference::parse_case(format_case(test)), test);
    for (const Weights& weights : test.plans) {
      weight_families.insert(weights.family);
      k_remainders.insert(weights.k % 128);
    }
    for (const Step& step : test.steps) {
      ops.insert(step.op);
      streams.insert(step.stream);
      if (step.has_call()) x_families.insert(step.call.family);
    }
  }
  EXPECT_EQ(weight_families.size(), static_cast<std::size_t>(reference::WeightFamily::kLast) + 1);
  EXPECT_EQ(x_families.size(), static_cast<std::size_t>(reference::XFamily::kLast) + 1);
  EXPECT_EQ(ops.size(), static_cast<std::size_t>(Op::kLast) + 1);
  EXPECT_EQ(streams.size(), 3);
  EXPECT_THAT(k_remainders, testing::IsSupersetOf({0, 1, 8, 64, 120, 127}));
}

TEST(Properties, GiveValidCasesOfExpertsWithEveryRoutingThatTheCandidateTakes) {
  std::set<reference::Routing> routings;
  for (const Case& test : sample(profile_for({.has_projection = false, .has_experts = true, .no_stray_ids = true}))) {
    ASSERT_EQ(reference::parse_case(format_case(test)), test);
    ASSERT_TRUE(test.plans.at(0).experts);
    for (const Step& step : test.steps) routings.insert(step.call.routing);
  }
  EXPECT_EQ(routings.size(), static_cast<std::size_t>(reference::Routing::kLast));
  EXPECT_FALSE(routings.contains(reference::Routing::kStrayIds));
}

TEST(Properties, AskEqualBitsOfOthersOnlyOnIntegersOrByTheirFlag) {
  for (const Case& test : sample(profile_for({}))) {
    if (!test.same_bits || test.plans[0].batch_invariant) continue;
    EXPECT_EQ(test.plans[0].family, reference::WeightFamily::kIntegers) << describe(test);
    EXPECT_EQ(test.steps[0].call.family, reference::XFamily::kIntegers) << describe(test);
  }
}

TEST(Properties, KeepToTheWorkloadForACandidateThatKnowsNothingElse) {
  Profile profile = profile_for({.workload_only = true});
  profile.token_counts = {8, 9};
  for (const Case& test : sample(profile)) {
    for (const Step& step : test.steps) {
      if (!step.has_call()) continue;
      const Weights& weights = test.plans[step.plan];
      EXPECT_NE(weights.layer, "");
      EXPECT_THAT(step.call.m, testing::AnyOf(8, 9));
      EXPECT_EQ(step.call.rows_of(weights.n), weights.layer == "unpooler" && step.call.m == 8 ? 1024 : weights.n);
    }
  }
}

}  // namespace
}  // namespace thinmm::fuzz
