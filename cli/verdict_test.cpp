// What a verdict stands for: what it left out, and which reports carry it.
#include "cli/test_support.hpp"

namespace thinmm::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Verdicts : public Thinmm {
 protected:
  static constexpr const char* kEveryReport = " --json r.json --html r.html --markdown r.md --junit r.xml";

  [[nodiscard]] ShellResult on_host(const std::string& words) const {
    return shell("thinmm " + words + " --device host --shape 16x64");
  }

  [[nodiscard]] std::vector<std::string> reports() const {
    return {scratch.read("r.json"), scratch.read("r.html"), scratch.read("r.md"), scratch.read("r.xml")};
  }
};

TEST_F(Verdicts, ASkippedCheckIsInTheVerdictAndInEveryReport) {
  const std::string check =
      "check --only scored,bias --candidate \"$LIB/candidates/mutant_host_bias_after_rounding.so\"";
  EXPECT_EQ(on_host(check).status, 1);
  const ShellResult skipped = on_host(check + " --skip bias" + kEveryReport);
  EXPECT_EQ(skipped.status, 0) << skipped;
  EXPECT_THAT(skipped.last_line(), HasSubstr("check passed without bias (--skip)"));
  EXPECT_THAT(reports(), testing::Each(HasSubstr("bias (--skip)")));
  EXPECT_EQ(json("r.json").at("skip"), nlohmann::json({"bias"}));
  EXPECT_THAT(shell("thinmm report r.json"), ends(0, "passed without bias"));
  EXPECT_THAT(on_host(check + " --skip bias,scored"), ends(1, "Nothing was checked"));
  EXPECT_THAT(on_host(check + " --skip bais"), ends(2, "did you mean 'bias'?"));
}

TEST_F(Verdicts, ChecksThatDoNotApplyShareALineAndTheLastLineNamesThem) {
  const ShellResult check = on_host("check --only scored,capture-first,stale-stream --m 1");
  EXPECT_THAT(check, ends(0, "skipped capture-first, stale-stream (needs a GPU)\n"));
  EXPECT_THAT(check.output, Not(HasSubstr("\nstale-stream")));
  EXPECT_THAT(check.last_line(), AllOf(HasSubstr("not covered: capture-first, stale-stream (needs a GPU)"),
                                       HasSubstr("(--only)"), HasSubstr("(--m)")));
}

TEST_F(Verdicts, KeepGoingTimesAKernelThatFailedAndStillFails) {
  const ShellResult gate = on_host(
      "gate --keep-going --only bias --m 1 --fuzz-time 1ms --sample-time 10ms --json r.json "
      "--candidate \"$LIB/candidates/mutant_host_bias_after_rounding.so\"");
  EXPECT_THAT(gate, ends(1, "timings of a kernel that failed"));
  EXPECT_EQ(json("r.json").at("verdict"), "failed");
  EXPECT_TRUE(json("r.json").at("perf").contains("score"));
}

TEST_F(Verdicts, AHostRunEndsOnWhatItShowedAndNotOnItsScore) {
  const ShellResult gate = on_host("gate --only scored --m 1 --fuzz-time 1ms --sample-time 10ms");
  ASSERT_THAT(gate, ends(0, "host score"));
  EXPECT_THAT(gate.output.substr(gate.output.find("Loads (host figures)")),
              AllOf(Not(HasSubstr("score")), HasSubstr("This run showed that libthinmm is right on the CPU")));
}

TEST_F(Verdicts, MistakesOfTheLastStageAreRefusedBeforeTheFirstRuns) {
  scratch.write("broken.c", "int x = ;");
  scratch.write("empty.c", "int x;");
  scratch.write("floors.toml", "[[floors]]\nsweep = 50");
  const std::vector<std::pair<std::string, std::string>> mistakes = {{"--baseline broken.c", "does not compile"},
                                                                     {"--baseline empty.c", "exports no"},
                                                                     {"--baseline tuned", "needs a GPU"},
                                                                     {"--profile", "traces GPU kernels"},
                                                                     {"--floors floors.toml", "would judge nothing"}};
  for (const auto& [words, cause] : mistakes) {
    const ShellResult gate = on_host("gate " + words);
    EXPECT_THAT(gate, ends(2, cause));
    EXPECT_THAT(gate.output, Not(HasSubstr("== check ==")));
  }
}

TEST_F(Verdicts, AnEarlierPassDoesNotOutliveARunThatCameToNoVerdict) {
  for (const std::string mistake :
       {"--seed x", "--unknown", "--candidate absent.so", "--candidate \"$LIB/libthinmm_worker.so\""}) {
    ASSERT_EQ(on_host(std::string("check --only scored --m 1") + kEveryReport).status, 0);
    EXPECT_EQ(on_host("check " + mistake + kEveryReport).status, 2);
    EXPECT_THAT(reports(),
                testing::Each(AllOf(HasSubstr("failed"), Not(testing::ContainsRegex("[>\" ]passed[<\"\n]")))))
        << mistake;
    EXPECT_TRUE(json("r.json").contains("error"));
  }
}

TEST_F(Verdicts, AMistakeOverwritesNoFileButOurOwnReports) {
  scratch.write("notes.md", "mine");
  EXPECT_EQ(on_host("check --seed x --markdown notes.md --json new.json").status, 2);
  EXPECT_EQ(scratch.read("notes.md"), "mine");
  EXPECT_FALSE(std::filesystem::exists(scratch.path("new.json")));
}

TEST_F(Verdicts, NoOutputReplacesAnInputOrAnotherOutput) {
  ASSERT_EQ(on_host("check --only scored --m 1 --json r.json").status, 0);
  const std::string results = scratch.read("r.json");
  EXPECT_THAT(shell("thinmm report r.json --html ./r.json"), ends(2, "--html would overwrite './r.json'"));
  EXPECT_THAT(shell("ln -s r.json link; thinmm report r.json --write-floors link"), ends(2, "would overwrite"));
  EXPECT_THAT(on_host("check --candidate r.json --json r.json"), ends(2, "which --candidate names too"));
  EXPECT_EQ(scratch.read("r.json"), results);
  EXPECT_THAT(shell("thinmm report r.json --html a --junit a"), ends(2, "which --html names too"));
}

TEST_F(Verdicts, AReportThatCannotBeWrittenCostsNoOther) {
  const ShellResult check = on_host("check --only scored --m 1 --json /dev/full --junit r.xml");
  EXPECT_THAT(check, ends(2, "/dev/full: cannot write it"));
  EXPECT_THAT(check.output, HasSubstr("check passed"));
  EXPECT_THAT(scratch.read("r.xml"), HasSubstr("scored"));
}

}  // namespace
}  // namespace thinmm::cli
