// The command from outside: its exit statuses, messages and files.
#include <array>

#include "cli/test_support.hpp"
#include "cli/values.hpp"
#include "support/input_error.hpp"

namespace thinmm::cli {
namespace {

using testing::HasSubstr;

TEST_F(Thinmm, HelpsAndNamesItsVersion) {
  EXPECT_THAT(shell("thinmm --version"), ends(0, "thinmm " THINMM_VERSION));
  EXPECT_THAT(shell("thinmm --help"), ends(0, "Exit status"));
  for (const std::string command : {"gate", "check", "perf", "fuzz", "replay", "info", "tune"}) {
    EXPECT_THAT(shell("thinmm " + command + " --help"), ends(0, "--device"));
  }
}

TEST_F(Thinmm, BadUsageIsStatus2AndNamesTheCause) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "Usage"},
      {"chek", "did you mean 'check'?"},
      {"gate --shap 8x8", "did you mean '--shape'?"},
      {"gate kernel.cu", "unexpected argument 'kernel.cu'"},
      {"gate --device gpu", "expected one of: auto, cuda, host"},
      {"gate --shape", "--shape"},
      {"gate --shape 8x8 --workload muse", "not both"},
      {"gate --workload absent.toml --device cuda", "absent.toml: cannot read it"},
      {"gate --candidate absent.so", "absent.so: cannot read it"},
      {"gate --candidate ''", "--candidate is empty"},
      {"gate --seed -1", "--seed: '-1'"},
      {"gate --json .", "cannot write it"},
      {"fuzz --device host --property slices", "did you mean 'slice'?"},
      {"replay", "CASE"},
      {"replay .", "holds no .json case file"}};
  for (const auto& [words, cause] : mistakes) EXPECT_THAT(shell("thinmm " + words), ends(2, cause)) << words;
}

TEST_F(Thinmm, AJobMeantForAGpuIsStatus3WithoutOne) {
  EXPECT_THAT(shell("thinmm gate --device cuda"), ends(3, "no usable GPU"));
  EXPECT_THAT(shell("thinmm tune"), ends(3, "no usable GPU"));
  EXPECT_THAT(shell("thinmm info --device cuda"), ends(3, "no usable GPU"));
  EXPECT_THAT(shell("thinmm gate --candidate \"$LIB/libthinmm.so\""), ends(3, "--device host"));
  EXPECT_THAT(shell("thinmm gate --min-speedup 1"), ends(3, "--device host"));
}

TEST_F(Thinmm, ThePlainGateRunsEveryStageOnTheHostAndSaysSo) {
  // Each check has a test of its own, and all of them would take a minute under the sanitizers.
  const ShellResult gate =
      shell("thinmm gate --shape 32x128 --m 1,3 --only scored,replays --seed 5 --fuzz-time 200ms --json out/gate.json");
  // How steady this machine's timings are is not under test.
  ASSERT_THAT(gate.status, testing::AnyOf(0, 4)) << gate;
  EXPECT_THAT(gate.last_line(), HasSubstr("no GPU kernel ran"));
  const nlohmann::json results = json("out/gate.json");
  EXPECT_EQ(results.at("device"), "host");
  EXPECT_EQ(results.at("seed"), 5);
  EXPECT_EQ(results.at("check").at("verdict"), "passed");
  EXPECT_EQ(results.at("fuzz").at("verdict"), "passed");
  EXPECT_EQ(results.at("perf").at("verdict"), results.at("verdict"));
}

TEST_F(Thinmm, PerfGivesThePlanFlagToTheCandidateAlone) {
  // Stock refuses the flag, so it can be the baseline but not the candidate.
  const std::string perf = "thinmm perf --device host --shape 96x384 --m 1 --sample-time 50ms --plan batch-invariant";
  EXPECT_THAT(shell(perf).output, testing::AllOf(HasSubstr("in batch-invariant plans"), HasSubstr("score")));
  EXPECT_THAT(shell(perf + " --candidate \"$LIB/libthinmm_stock.so\""), ends(1, "THINMM_UNSUPPORTED"));
}

TEST_F(Thinmm, PerfGivesABaselinesFileAFlagOfItsOwn) {
  const std::string perf =
      "thinmm perf --device host --shape 96x384 --m 1 --sample-time 50ms --baseline-plan batch-invariant";
  EXPECT_THAT(shell(perf + " --baseline \"$LIB/libthinmm.so\"").output,
              testing::AllOf(HasSubstr("against batch-invariant plans"), HasSubstr("score")));
  EXPECT_THAT(shell(perf + " --baseline \"$LIB/libthinmm_stock.so\"").output, HasSubstr("THINMM_UNSUPPORTED"));
  EXPECT_THAT(shell(perf), ends(2, "--baseline-plan needs --baseline"));
}

TEST_F(Thinmm, PerfTimesAnyCandidateAgainstOurCompactPlans) {
  const std::string perf = "thinmm perf --device host --shape 96x384 --m 1 --sample-time 50ms --json r.json";
  ASSERT_EQ(shell(perf).status, 0);
  const nlohmann::json ours = json("r.json").at("perf").at("environment").at("candidate_sha256");
  ASSERT_EQ(shell(perf + " --baseline compact --candidate \"$LIB/libthinmm_stock.so\"").status, 0);
  EXPECT_EQ(json("r.json").at("perf").at("baseline"), "compact");
  EXPECT_EQ(json("r.json").at("perf").at("environment").at("baseline_sha256"), ours);
}

TEST_F(Thinmm, InfoShowsEachLayersRoutes) {
  EXPECT_THAT(shell("thinmm info --device host --shape 96x384 --routes --m 1-3,9 --json info.json"),
              ends(0, "M = 1 to 3"));
  const nlohmann::json routes = json("info.json").at("routes");
  ASSERT_EQ(routes.size(), 2U);
  EXPECT_EQ(routes.at(1).at("least_m"), 9);
  EXPECT_EQ(routes.at(1).at("route"), "host");
}

TEST_F(Thinmm, InfoShowsTheWorkload) {
  EXPECT_THAT(shell("thinmm info --workload llama-3-8b --m 2-3 --json info.json"), ends(0, "28672"));
  const nlohmann::json workload = json("info.json").at("workload");
  EXPECT_EQ(workload.at("loads"), nlohmann::json({2, 3}));
  EXPECT_EQ(workload.at("layers").at(3).at("k"), 14336);
}

TEST_F(Thinmm, AFuzzRunIsRepeatableAndItsShardsDiffer) {
  const auto reached = [&](const std::string& shard) {
    EXPECT_THAT(shell("thinmm fuzz --cases 14 --json f.json --shard " + shard), ends(0, "verified calls by M class"));
    return json("f.json").at("fuzz").at("m_classes");
  };
  const nlohmann::json first = reached("1/2");
  EXPECT_EQ(reached("1/2"), first);
  EXPECT_NE(reached("2/2"), first);
}

TEST_F(Thinmm, AFuzzFailureIsShrunkAndItsLineRepeatsIt) {
  const ShellResult fuzz =
      shell("thinmm fuzz --device host --candidate \"$LIB/candidates/mutant_host_wrong_y_pitch.so\" --json f.json");
  ASSERT_THAT(fuzz, ends(1, "case: W 1x1 ones: call M=2 x=ones ldy=2\n"));
  const std::string line = json("f.json").at("fuzz").at("failures").at(0).at("rerun");
  EXPECT_THAT(fuzz.output, HasSubstr(line));
  EXPECT_THAT(shell(line), ends(1, "FAILED (guard)"));
  EXPECT_THAT(shell("thinmm replay thinmm-failures"), ends(0, "1 passed"));
}

TEST_F(Thinmm, EachPropertyFindsAFaultOfItsKind) {
  const std::vector<std::array<std::string, 3>> faults = {
      {"bounds", "candidates/mutant_host_reads_past_x", "x-at-page-end"},
      {"scaling", "candidates/mutant_host_fp16_range", "scale=2^"},
      {"permutation", "candidates/mutant_host_one_bad_row", "FAILED permutation"},
      {"slice", "candidates/mutant_host_ignores_first_row", "first_row=1"},
      {"invariance", "candidates/mutant_host_splits_by_batch", "(same-bits)"},
      {"round-trip", "lossy_unpack", "unpacks to 0x0000, expected 0x8000"},
      {"sequence", "candidates/mutant_host_dirty_workspace", "FAILED sequence"}};
  for (const auto& [property, mutant, finding] : faults) {
    EXPECT_THAT(shell("thinmm fuzz --device host --cases 200 --shrink-time 2s --property " + property +
                      " --candidate \"$LIB/" + mutant + ".so\""),
                ends(1, finding));
  }
}

TEST_F(Thinmm, AFailedCheckEndsTheGate) {
  EXPECT_THAT(shell("thinmm gate --device host --shape 8x8 --candidate \"$LIB/candidates/mutant_host_changes_x.so\""),
              ends(1, "perf: not run"));
}

TEST_F(Thinmm, AReplayOfNothingButSkipsFails) {
  const std::string path =
      scratch.write("c.json", R"({"format": "thinmm-case", "version": 1, "plans": [{}], "steps": [{"op": "unpack"}]})");
  EXPECT_THAT(shell("thinmm replay --device host --candidate \"$LIB/candidates/host_naive.so\" " + path),
              ends(1, "0 passed, 0 failed, 1 skipped"));
}

TEST(Values, TimesTakeAUnit) {
  EXPECT_EQ(parse_seconds("--time", "90"), 90);
  EXPECT_EQ(parse_seconds("--time", "500ms"), 0.5);
  EXPECT_EQ(parse_seconds("--time", "1.5m"), 90);
  EXPECT_EQ(parse_seconds("--time", "2h"), 7200);
  for (const char* word : {"", "m", "0", "-1s", "10x", "1.2.3", "nan", "1001h"}) {
    EXPECT_THROW(parse_seconds("--time", word), support::InputError) << word;
  }
}

TEST(Values, ShardsCountFromZeroOrFromOne) {
  EXPECT_EQ(parse_shard("--shard", "3/4").index, 3);
  EXPECT_EQ(parse_shard("--shard", "4/4").index, parse_shard("--shard", "0/4").index);
  for (const char* word : {"1", "5/4", "-1/4", "0/0", "a/b", "1/2/3"}) {
    EXPECT_THROW(parse_shard("--shard", word), support::InputError) << word;
  }
}

}  // namespace
}  // namespace thinmm::cli
