// Every check as a test of its own, on the default workload. THINMM_CANDIDATE names another candidate than ours.
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <memory>

#include "conformance/test_support.hpp"

namespace thinmm::conformance {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;  // full-size products would take minutes
#else
constexpr bool kSanitized = false;
#endif

// A suite shares one worker, and so its weights and references.
template <harness::DeviceKind kDevice>
class Checks : public testing::TestWithParam<std::string> {
 protected:
  static void TearDownTestSuite() { session.reset(); }

  void run_check() {
    if (!harness::missing(kDevice).empty()) GTEST_SKIP() << harness::missing(kDevice);
    if (!session) session = std::make_unique<harness::CandidateUnderTest>(kDevice);
    harness::Worker& worker = session->worker;
    const harness::Traits traits = worker.traits();
    if (std::ranges::count(check_names(kDevice, traits.ours), GetParam()) == 0) {
      GTEST_SKIP() << "This check concerns libthinmm alone.";
    }
    const CheckReport report = run_checks(worker, {.seed = 1, .only = {GetParam()}, .small = kSanitized});
    const CheckResult& result = report.checks.at(0);
    std::cout << result.cases << " cases, " << result.skipped << " skipped. " << result.note << "\n";
    EXPECT_NE(result.outcome, harness::Outcome::kFailed) << failures_of(report);
    if (traits.ours) {
      EXPECT_GT(result.cases, 0);
      EXPECT_EQ(result.skipped, 0);
    } else if (result.outcome == harness::Outcome::kSkipped) {
      GTEST_SKIP() << result.note;
    }
  }

 private:
  static inline std::unique_ptr<harness::CandidateUnderTest> session;
};

using HostChecks = Checks<harness::DeviceKind::kHost>;
using GpuChecks = Checks<harness::DeviceKind::kCuda>;

TEST_P(HostChecks, Passes) { run_check(); }
TEST_P(GpuChecks, Passes) { run_check(); }

std::string test_name(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(, HostChecks, testing::ValuesIn(check_names(harness::DeviceKind::kHost, true)), test_name);
INSTANTIATE_TEST_SUITE_P(, GpuChecks, testing::ValuesIn(check_names(harness::DeviceKind::kCuda, true)), test_name);

}  // namespace
}  // namespace thinmm::conformance
