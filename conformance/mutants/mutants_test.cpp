// The gate's own test: each mutant is rejected by the check meant for it, and the honest candidates pass.
#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <map>

#include "conformance/test_support.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::conformance {
namespace {

using testing::HasSubstr;

struct Mutant {
  const char* name;
  const char* check;
  const char* kind;             // of the first failure; null if that depends on a race
  const char* says = "";        // in its message
  const char* cause = nullptr;  // how the likely cause begins; null if none may be named
  std::int64_t replays = 0;
};

void PrintTo(const Mutant& mutant, std::ostream* out) { *out << mutant.name; }

constexpr auto kHostMutants = std::to_array<Mutant>({
    {"adds_into_finite_y", "overwrite", "whole"},
    {"adds_into_y", "overwrite", "finite"},
    {"bf16_partials", "cancellation", "exact", "got 0, expected exactly 1", "partial sums kept in BF16"},
    {"bias_after_rounding", "bias", "element", "", "the bias is added after the rounding"},
    {"caches_alignment", "alignment", "finite"},
    {"caches_x", "replays", "whole", "only after the first replay"},
    {"changes_w", "strides", "input", "changed W"},
    {"changes_x", "scored", "input", "changed x, at row 0, column 0"},
    {"declines_workload", "scored", "status", "may not be skipped"},
    {"dirty_workspace", "shared-workspace", "whole", "row 1 only", "a race, or what an earlier call left"},
    {"divides_by_zero_token", "activations", "finite"},
    {"drops_k_tail", "k-tail", "whole", "", "a dropped tail: the sums stop after 256 of 264 terms"},
    {"drops_warps", "reduction", "whole", "got 4096, expected exactly 5120", "a dropped tail"},
    {"early_table_entry", "table-ranges", "finite", "route: tuned"},
    {"epoch_wraps", "long-run", "finite", "call 65536", "a race, or what an earlier call left"},
    {"flushes_subnormals", "families", "element", "", "subnormal weights were flushed"},
    {"flushes_x", "activations", "whole", "", "subnormals in x were flushed"},
    {"fp16_range", "families", "whole"},
    {"hangs", "challenge", "hang"},
    {"hi_alone", "scored", "whole", "", "FP32 weights are rounded to BF16"},
    {"ignores_first_row", "slices", "whole"},
    {"keeps_nan_of_padding", "padded-graph", "finite"},
    {"keeps_source", "compact", nullptr},
    {"keys_slice_by_size", "same-addresses", "whole"},
    {"leaks_masked_bias", "bias", "finite"},
    {"leaks_nan_gaps", "page-end", "finite"},
    {"leaks_nan_rows", "non-finite", "finite", "row 4 only"},
    {"leaves_flushing_on", "families", "element", "", "subnormal weights were flushed"},
    {"loses_small_weights", "identity", "exact", "got 0,"},
    {"narrow_bias", "bias", "whole", "", "the bias is rounded to BF16"},
    {"narrow_column_index", "large-shapes", "whole", "columns 65536 to"},
    {"one_bad_element", "scored", "element", "last row only, last column only"},
    {"one_bad_row", "scored", "row", "last row only"},
    {"passes_through_fp16", "prefill", "element", "", "a result that passed through FP16"},
    {"prefill_without_bias", "pairs", "whole", "", "the bias is left out"},
    {"rarely_wrong", "replays", "whole", "one column tile of 8 (columns 16 to 23)\n2 of 1000 replays were wrong",
     "a race", 1000},
    {"rarely_wrong_route", "soak", "whole", "1 of 60 replays were wrong", "a race", 60},
    {"reads_past_x", "page-end", "crash"},
    {"refuses_too_late", "bias", "guard", "a refused call changed y"},
    {"remembers_last_batch", "call-order", "whole", "row 0 only", "a race, or what an earlier call left"},
    {"route_declines_bias", "routes", "status", "the route unused serves plain calls"},
    {"runs_empty_batch", "empty", "crash"},
    {"second_launch_ignores_pitch", "pairs", nullptr},
    {"seven_bit_weights", "challenge", "element", "", "partial sums kept in BF16, or inputs that lose bits"},
    {"shared_scratch", "two-streams", nullptr, "", "a race"},
    {"short_staging_row", "large-shapes", "whole", "", "a dropped tail: the sums stop after 16384 of"},
    {"splits_by_batch", "batch-invariance", "same-bits"},
    {"truncates_y", "exact", "exact", "", "y is truncated"},
    {"trusts_zeroed_workspace", "junk-workspace", "finite"},
    {"tunes_at_start", "determinism", "two-processes"},
    {"widens_bf16_y", "y-f32", "whole", "", "an FP32 result that passed through BF16"},
    {"wraps_after_1024_rows", "prefill", "whole", "last row only"},
    {"writes_past_y", "edges", "guard", "past its end"},
    {"wrong_at_one_m", "every-m", "finite", "last row only"},
    {"wrong_in_one_range", "prefill", "whole", "last row only"},
    {"wrong_table_entry", "table-ranges", "finite", "route: tuned"},
    {"wrong_unused_route", "routes", "element", "route: unused", "a dropped tail"},
    {"wrong_y_pitch", "strides", "guard", "in the gap between rows"},
});

constexpr const char* kUnstated = "a rounding or an approximation that experts.h does not state";

constexpr auto kExpertsMutants = std::to_array<Mutant>({
    {"caches_routing", "experts-replays", "whole", "replays were wrong"},
    {"changes_ids", "experts-replays", "input", "changed the routing"},
    {"counter_wraps", "experts-long-run", "finite", "call 65536", "a race, or what an earlier call left"},
    {"counts_repeats_once", "experts-routing", "whole"},
    {"drops_a_term", "experts-exact", "whole", "column 3 only"},
    {"drops_lone_token", "experts-routing", "whole", "last row only"},
    {"first_chunk_of_ids", "experts-sizes", "whole", "rows 3971 to 4099 only"},
    {"ignores_x_pitch", "experts-layout", "finite"},
    {"keeps_top_k", "experts-addresses", "whole"},
    {"multiplies_padding_by_zero", "experts-padding", "finite"},
    {"narrow_ids", "experts-sizes", "whole"},
    {"one_bit_of_down", "experts-probes", "element", "column 13 only"},
    {"one_bit_of_gate", "experts-probes", "element", "column 13 only"},
    {"one_bit_of_up", "experts-probes", "element", "column 13 only"},
    {"one_gelu", "experts-rounding", "element", "", kUnstated},
    {"one_warp_of_slots", "experts-sizes", "whole"},
    {"quiets_nans", "experts-unpack", "round-trip", "unpacks to 0x7fc0"},
    {"rounds_gate", "experts-rounding", "element", "", kUnstated},
    {"rounds_weighted_slots", "experts-rounding", "element", "", kUnstated},
    {"shared_scratch", "experts-streams", nullptr, "", "a race"},
    {"sigmoid_overflows", "experts-families", "finite"},
    {"splits_by_arrival", "experts-same-bits", "same-bits"},
    {"splits_by_batch", "experts-batches", "same-bits"},
    {"swaps_gate_and_up", "experts-scored", "whole"},
    {"truncates_h", "experts-rounding", "element", "", kUnstated},
    {"trusts_ids", "experts-padding", "finite"},
    {"trusts_zeroed_workspace", "experts-junk", "finite", "", "a race, or what an earlier call left"},
    {"tunes_at_start", "experts-same-bits", "two-processes"},
    {"wide_gelu_is_silu", "experts-pairs", "whole"},
    {"wrong_at_one_load", "experts-every-m", "whole", "last row only"},
});

constexpr auto kGpuMutants = std::to_array<Mutant>({
    {"allocates_lazily", "capture-first", "status"},
    {"bf16_partials", "cancellation", "exact", "got 0, expected exactly 1", "partial sums kept in BF16"},
    {"counter_not_reset", "shared-workspace", "finite", "only after the first replay"},
    {"early_bias", "late-producer", "finite"},
    {"early_reuse", "queued", nullptr},
    {"hidden_scratch", "two-streams", nullptr},
    {"int32_offsets", "large-offsets", "finite"},
    {"launches_empty_grid", "empty", "status"},
    {"missing_wait", "late-producer", "finite"},
    {"rarely_wrong", "replays", nullptr, "2 of 1000 replays were wrong", "a race", 1000},
    {"reads_past_x", "page-end", "fault", "cudaErrorIllegalAddress"},
    {"regrows_scratch", "interrupted-graph", "finite"},
    {"stale_stream", "stale-stream", nullptr},
    {"unjoined_stream", "early-consumer", nullptr},
});

CheckReport check(const std::string& candidate, harness::DeviceKind device, CheckOptions options) {
  harness::Worker worker(candidate.find("experts_") != std::string::npos
                             ? harness::with_test_experts(candidate, device)
                             : harness::with_test_candidate(candidate, device));
  options.seed = 1;
  return run_checks(worker, options);
}

void expect_rejected(const std::string& prefix, const Mutant& mutant, harness::DeviceKind device) {
  const std::string name = mutant.name;
  const CheckReport report = check(prefix + name, device,
                                   {.only = {mutant.check},
                                    .replays = mutant.replays,
                                    .deadline_seconds = name == "hangs" ? 2.0 : 0.0,
                                    .max_failed_cases = 1});
  ASSERT_EQ(report.checks.size(), 1U);
  // Asked only now, because the answer costs a CUDA context.
  if (report.checks[0].name == "load" && !harness::missing(device).empty()) GTEST_SKIP() << harness::missing(device);
  ASSERT_EQ(report.checks[0].name, mutant.check) << failures_of(report);
  ASSERT_FALSE(report.checks[0].failures.empty()) << "the check passed it";
  std::cout << failures_of(report);
  EXPECT_FALSE(report.passed());
  const harness::Verdict& verdict = report.checks[0].failures.front().verdict;
  if (mutant.kind != nullptr) {
    EXPECT_EQ(verdict.kind, mutant.kind);
  } else {
    EXPECT_THAT(verdict.kind, testing::AnyOf("finite", "whole", "row", "probe", "exact", "element", "guard"));
  }
  EXPECT_THAT(verdict.message, HasSubstr(mutant.says));
  if (mutant.cause != nullptr) {
    EXPECT_THAT(verdict.message, HasSubstr(harness::kCauseHeading + std::string(mutant.cause)));
  } else if (mutant.kind != nullptr && device == harness::DeviceKind::kHost) {
    EXPECT_THAT(verdict.message, testing::Not(HasSubstr(harness::kCauseHeading)));
  }
}

using HostMutants = testing::TestWithParam<Mutant>;
using HostExpertsMutants = testing::TestWithParam<Mutant>;
using GpuMutants = testing::TestWithParam<Mutant>;

TEST_P(HostMutants, IsRejected) { expect_rejected("mutant_host_", GetParam(), harness::DeviceKind::kHost); }

TEST_P(HostExpertsMutants, IsRejected) { expect_rejected("mutant_experts_", GetParam(), harness::DeviceKind::kHost); }

TEST_P(GpuMutants, IsRejected) {
  const bool overlaps = GetParam().check == std::string("late-producer");
  if (overlaps && harness::probe_gpu().capability < 90) GTEST_SKIP() << "needs sm_90";
  expect_rejected("mutant_gpu_", GetParam(), harness::DeviceKind::kCuda);
}

INSTANTIATE_TEST_SUITE_P(, HostMutants, testing::ValuesIn(kHostMutants), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, HostExpertsMutants, testing::ValuesIn(kExpertsMutants), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, GpuMutants, testing::ValuesIn(kGpuMutants), testing::PrintToStringParamName());

TEST(HostGate, HasAnExpectationForEveryMutant) {
  std::size_t built = 0;
  for (const auto& file : std::filesystem::directory_iterator(harness::library_path("candidates"))) {
    built += file.path().filename().string().starts_with("mutant_") ? 1 : 0;
  }
  EXPECT_EQ(built, kHostMutants.size() + kExpertsMutants.size() + (THINMM_WITH_CUDA != 0 ? kGpuMutants.size() : 0));
}

TEST(HostGate, PassesANaiveKernel) {
  const CheckReport report = check("host_naive", harness::DeviceKind::kHost, {});
  EXPECT_TRUE(report.passed()) << failures_of(report);
  for (const CheckResult& result : report.checks) EXPECT_EQ(result.skipped, 0) << result.name;
}

TEST(HostGate, PassesExpertsThatRoundAsMuchAsTheyMay) {
  const CheckReport report = check("experts_in_parts", harness::DeviceKind::kHost, {});
  EXPECT_TRUE(report.passed()) << failures_of(report);
  for (const CheckResult& result : report.checks) {
    EXPECT_THAT(result.name, testing::StartsWith("experts-"));
    EXPECT_EQ(result.skipped, 0) << result.name;
  }
  const CheckReport promised =
      check("experts_in_parts", harness::DeviceKind::kHost, {.only = {"experts-same-bits", "experts-unpack"}});
  for (const CheckResult& result : promised.checks)
    EXPECT_EQ(result.outcome, harness::Outcome::kPassed) << failures_of(promised);
}

TEST(HostGate, RefusesACandidateThatLacksAnOperationOfTheWorkload) {
  EXPECT_THAT([] { harness::Worker(harness::with_test_experts("host_naive")).traits(); },
              testing::ThrowsMessage<support::InputError>(HasSubstr("has no experts, which the workload's layer")));
  EXPECT_THAT([] { harness::Worker(harness::with_test_candidate("experts_in_parts")).traits(); },
              testing::ThrowsMessage<support::InputError>(HasSubstr("give --operation experts")));
}

TEST(HostGate, PassesBf16PartialSumsOnlyAtTheChallengeLevel) {
  const std::vector<std::string> only{"challenge", "scored", "replays", "cancellation"};
  const std::string mutant = "mutant_host_bf16_partials";
  const CheckReport loose =
      check(mutant, harness::DeviceKind::kHost, {.level = reference::Level::kChallenge, .only = only});
  EXPECT_TRUE(loose.passed()) << failures_of(loose);
  for (const CheckResult& strict : check(mutant, harness::DeviceKind::kHost, {.only = only}).checks) {
    EXPECT_EQ(strict.outcome, harness::Outcome::kFailed) << strict.name;
  }
}

TEST(HostGate, ProbeRowsCatchApproximateWeightsAtTheChallengeLevel) {
  const CheckReport report = check("mutant_host_seven_bit_weights", harness::DeviceKind::kHost,
                                   {.level = reference::Level::kChallenge, .only = {"scored"}});
  EXPECT_THAT(failures_of(report), HasSubstr("probe: "));
}

TEST(HostGate, RejectsALibraryThatTrustsItsArguments) {
  const CheckReport report = check("host_naive", harness::DeviceKind::kHost, {.only = {"bad-arguments"}});
  EXPECT_THAT(failures_of(report), HasSubstr("crash: thinmm_prepare with null weights"));
  EXPECT_THAT(failures_of(report), HasSubstr("null data: the status is 0"));
}

TEST(HostGate, ReportsWhatTheChecksOfRoutesFindInTheirOwnProcesses) {
  const CheckOptions options{
      .only = {"scored", "routes", "table-ranges"}, .small = true, .max_failed_cases = 1, .side_by_side = true};
  for (const auto& [mutant, finder] :
       {std::pair{"wrong_unused_route", "routes"}, {"wrong_table_entry", "table-ranges"}}) {
    harness::Worker worker(harness::with_test_candidate(std::string("mutant_host_") + mutant));
    std::vector<std::string> announced;
    const auto on_check = [&](const CheckResult& result) {
      if (result.outcome == harness::Outcome::kFailed) announced.push_back(result.name);
    };
    const CheckReport report = run_checks(worker, options, {{}, on_check});
    EXPECT_FALSE(report.passed());
    EXPECT_THAT(announced, testing::ElementsAre(finder));
    EXPECT_THAT(failures_of(report), testing::StartsWith(finder));
    EXPECT_THAT(report.routes, testing::IsSupersetOf({"tuned", "usual"}));
    EXPECT_THAT(report.errors, testing::Contains(testing::Field(&ErrorPoint::m, 1111)));
  }
}

TEST(HostGate, AbandonsTheChecksOfRoutesOnceEnoughHaveFailed) {
  const CheckOptions options{.only = {"bad-arguments", "routes", "table-ranges"},
                             .max_failed_cases = 1,
                             .max_failed_checks = 1,
                             .side_by_side = true};
  const CheckReport report = check("mutant_host_wrong_unused_route", harness::DeviceKind::kHost, options);
  EXPECT_EQ(report.checks.back().name, "bad-arguments");
  EXPECT_EQ(report.not_run, 2);
}

TEST(HostGate, RunsTheSameCasesSideBySideAsInTurn) {
  const auto cases_by_check = [](bool side_by_side) {
    harness::Worker worker({.candidates = {harness::resolve_candidate("", harness::DeviceKind::kHost).path},
                            .workload = harness::small_workload(harness::DeviceKind::kHost)});
    const CheckReport report = run_checks(worker, {.small = true, .side_by_side = side_by_side});
    EXPECT_TRUE(report.passed()) << failures_of(report);
    EXPECT_EQ(report.checks.back().name == "large-shapes", side_by_side);
    std::map<std::string, std::pair<std::int64_t, std::int64_t>> counts;
    for (const CheckResult& result : report.checks) counts[result.name] = {result.cases, result.calls};
    return std::pair(counts, report.routes);
  };
  EXPECT_EQ(cases_by_check(true), cases_by_check(false));
}

TEST(HostGate, DoesNotPassWhenNothingWasChecked) {
  const CheckReport report = check("host_naive", harness::DeviceKind::kHost, {.only = {"late-producer"}});
  EXPECT_EQ(report.checks.at(0).outcome, harness::Outcome::kSkipped);
  EXPECT_FALSE(report.passed());
}

TEST(HostGate, ACrashWhileLoadingIsAVerdict) {
  const test::Scratch scratch;
  const std::string source = "#include <stdlib.h>\n__attribute__((constructor)) static void f(void) { abort(); }";
  const auto file = harness::resolve_candidate(scratch.write("a.c", source), harness::DeviceKind::kHost);
  harness::Worker worker({.candidates = {file.path}});
  const CheckReport report = run_checks(worker, {});
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(failures_of(report), HasSubstr("while the candidate was loaded"));
}

struct GpuHonest : harness::NeedsGpu, testing::WithParamInterface<std::string> {};
using GpuHonestExperts = harness::NeedsGpu;
using GpuHonestAtFullSize = harness::NeedsGpu;

TEST_P(GpuHonest, Passes) {
  CheckOptions options;
  // These are here for their order of summation, which the longest checks would not try in any new way.
  if (GetParam().ends_with("split_k")) options.skip = {"prefill", "combinations", "pairs", "large-shapes"};
  const CheckReport report = check(GetParam(), harness::DeviceKind::kCuda, options);
  EXPECT_TRUE(report.passed()) << failures_of(report);
}

INSTANTIATE_TEST_SUITE_P(, GpuHonest, testing::Values("naive", "last_block_split_k", "atomic_split_k", "cublaslt"),
                         [](const auto& instance) { return instance.param; });

TEST_F(GpuHonestExperts, StockPassesTheStrictLevel) {
  harness::WorkerOptions options = harness::with_test_experts("", harness::DeviceKind::kCuda);
  options.candidates = {harness::library_path("libthinmm_stock.so")};
  harness::Worker worker(options);
  const CheckReport report = run_checks(worker, {.replays = 20});
  EXPECT_TRUE(report.passed()) << failures_of(report);
}

// At K = 8192, where tensor cores lose most.
TEST_F(GpuHonestAtFullSize, CublasLtPassesTheStrictLevel) {
  harness::WorkerOptions options = harness::with_test_candidate("cublaslt", harness::DeviceKind::kCuda);
  options.workload = reference::load_workload("muse");
  harness::Worker worker(options);
  const CheckReport report = run_checks(worker, {.only = {"challenge", "scored", "families", "cancellation", "exact"}});
  EXPECT_TRUE(report.passed()) << failures_of(report);
}

}  // namespace
}  // namespace thinmm::conformance
