// The properties as RapidCheck properties. RC_PARAMS sets the seed and the number of cases, and THINMM_CANDIDATE
// names another candidate than libthinmm.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "fuzz/campaign.hpp"
#include "fuzz/generators.hpp"
#include "fuzz/properties.hpp"
#include "harness/client/run_case.hpp"
#include "harness/client/test_support.hpp"
#include "support/testing/scratch.hpp"
#include "support/testing/shell.hpp"

namespace thinmm::reference {

// RapidCheck shows the case that it drew with this.
static std::ostream& operator<<(std::ostream& out, const Case& test) { return out << describe(test); }

}  // namespace thinmm::reference

namespace thinmm::fuzz {
namespace {

using harness::DeviceKind;

// RapidCheck would take a fresh seed, and a test run should be repeatable.
const int kDefaultParameters = setenv("RC_PARAMS", "seed=2 max_success=50", 0);

struct Fuzzed : harness::CandidateUnderTest {
  using CandidateUnderTest::CandidateUnderTest;

  Profile profile = profile_of(worker, {.seed = 1});
};

Fuzzed& fuzzed_on(DeviceKind device) {
  static std::map<DeviceKind, Fuzzed> started;
  return started.try_emplace(device, device).first->second;
}

std::string shrink_and_save(Fuzzed& fuzzed, const reference::Case& test, const harness::Verdict& verdict) {
  const Shrunk shrunk = shrink(fuzzed.worker, test, verdict, FuzzOptions{}.shrink_seconds);
  Rerun rerun{.options = {"--device", fuzzed.profile.on_gpu ? "cuda" : "host"}};
  if (!fuzzed.name.empty()) rerun.options.insert(rerun.options.end(), {"--candidate", fuzzed.name});
  return "shrunk to " + describe(shrunk.test) + "\n" + shrunk.verdict.kind + ": " + shrunk.verdict.message + "\n" +
         (shrunk.note.empty() ? "" : shrunk.note + "\n") + save_failure(shrunk.test, shrunk.verdict, rerun);
}

void one_case_holds(const std::string& property, DeviceKind device) {
  if (testing::Test::IsSkipped()) return;
  if (!harness::missing(device).empty()) GTEST_SKIP() << harness::missing(device);
  Fuzzed& fuzzed = fuzzed_on(device);
  if (std::ranges::count(properties_for(fuzzed.profile), property) == 0) {
    GTEST_SKIP() << "The property does not apply to this candidate.";
  }
  const reference::Case test = *gen::case_of(property, fuzzed.profile);
  const harness::Verdict verdict = harness::run_case(fuzzed.worker, test);
  RC_PRE(verdict.outcome != harness::Outcome::kSkipped);
  if (verdict.failed()) RC_FAIL(shrink_and_save(fuzzed, test, verdict));
}

#define THINMM_PROPERTY(Name, property)                                                  \
  RC_GTEST_PROP(HostProperty, Name, ()) { one_case_holds(property, DeviceKind::kHost); } \
  RC_GTEST_PROP(GpuProperty, Name, ()) { one_case_holds(property, DeviceKind::kCuda); }

THINMM_PROPERTY(Bounds, "bounds")
THINMM_PROPERTY(Scaling, "scaling")
THINMM_PROPERTY(Permutation, "permutation")
THINMM_PROPERTY(Slice, "slice")
THINMM_PROPERTY(Invariance, "invariance")
THINMM_PROPERTY(RoundTrip, "round-trip")
THINMM_PROPERTY(Sequence, "sequence")
THINMM_PROPERTY(ExpertsBounds, "experts-bounds")
THINMM_PROPERTY(ExpertsInvariance, "experts-invariance")
THINMM_PROPERTY(ExpertsRoundTrip, "experts-round-trip")
THINMM_PROPERTY(ExpertsSequence, "experts-sequence")

// Runs this program again.
test::ShellResult run_properties(const std::string& variables, const std::string& filter) {
  const test::Scratch scratch;
  return test::run_shell("cd '" + scratch.folder() + "' && THINMM_REQUIRE_GPU=0 " + variables + " '" +
                         std::filesystem::read_symlink("/proc/self/exe").string() + "' --gtest_filter=" + filter);
}

std::string with_candidate(const std::string& name) {
  return "THINMM_CANDIDATE='" + harness::library_path("candidates/" + name + ".so") + "' ";
}

TEST(PropertyTests, LeaveNoPropertyOut) {
  const test::ShellResult run = run_properties("THINMM_CANDIDATE= RC_PARAMS='seed=1 max_success=1'", "HostProperty.*");
  EXPECT_THAT(run.output, testing::HasSubstr("[  PASSED  ] " + std::to_string(property_names().size()) + " tests"));
}

TEST(PropertyTests, ShrinkAWrongCandidatesFailure) {
  const test::ShellResult run =
      run_properties(with_candidate("mutant_host_drops_k_tail") + "RC_PARAMS=seed=7", "HostProperty.Bounds");
  EXPECT_EQ(run.status, 1) << run;
  EXPECT_THAT(run.output, testing::AllOf(testing::HasSubstr("seed=7"), testing::HasSubstr("shrunk to W 1x1"),
                                         testing::HasSubstr("thinmm replay")));
}

TEST(PropertyTests, ShrinkAFailureOfExperts) {
  harness::Worker worker(harness::with_test_experts("mutant_experts_counts_repeats_once"));
  const test::Scratch scratch;
  const FuzzReport report = run_campaign(
      worker, {.seed = 1, .cases = 100, .properties = {"experts-bounds"}, .rerun = {.folder = scratch.folder()}});
  ASSERT_EQ(report.failures.size(), 1);
  EXPECT_EQ(describe(report.failures[0].shrunk.test), "1 experts 8x8 top 2 ones: call M=1 x=ones");
}

TEST(PropertyTests, SkipWhatDoesNotApply) {
  EXPECT_EQ(run_properties(with_candidate("host_naive"), "HostProperty.RoundTrip").status, 77);
}

}  // namespace
}  // namespace thinmm::fuzz
