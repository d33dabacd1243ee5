// Candidates that do nothing, hang, or crash outside a call, and runs that are interrupted.
#include <chrono>
#include <thread>

#include "cli/test_support.hpp"

namespace thinmm::cli {
namespace {

using testing::HasSubstr;

// Forwards to an honest candidate, with a hook in each function.
constexpr const char* kForwarder = R"(
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "thinmm.h"
#define OURS(name) ((__typeof__(&name))dlsym(dlopen(getenv("OURS"), RTLD_NOW), #name))
static void hang(void) { for (;;) pause(); }
// As Ninja starts a compiler. Leaves its number in the file "child".
static void start_child(void) {
  const pid_t child = fork();
  if (child == 0) { setpgid(0, 0); closefrom(0); sleep(100); _exit(0); }
  FILE* file = fopen("draft", "w"); fprintf(file, "%d", child); fclose(file); rename("draft", "child");
}
__attribute__((constructor)) static void load(void) { ON_LOAD; }
__attribute__((destructor)) static void unload(void) { ON_EXIT; }
thinmm_status thinmm_prepare(const thinmm_weights* w, void* s, thinmm_plan** p) { return OURS(thinmm_prepare)(w, s, p); }
void thinmm_release(thinmm_plan* p) { ON_RELEASE; OURS(thinmm_release)(p); }
thinmm_status thinmm_project(const thinmm_plan* p, const thinmm_call* c, void* s) {
  ON_PROJECT;
  return OURS(thinmm_project)(p, c, s);
}
)";

class Accidents : public Thinmm {
 protected:
  static constexpr const char* kOptions = " --device host --shape 16x64 --candidate a.c";

  void write_candidate(const std::string& hook, const std::string& code) const {
    std::string source = "#define _GNU_SOURCE\n";
    for (const std::string name : {"ON_LOAD", "ON_EXIT", "ON_RELEASE", "ON_PROJECT"}) {
      source += "#define " + name + " " + (name == hook ? code : "") + "\n";
    }
    scratch.write("a.c", source + kForwarder);
  }

  [[nodiscard]] ShellResult run(const std::string& line) const {
    return shell("mkdir -p tmp; export TMPDIR=$PWD/tmp OURS=\"$LIB/candidates/host_naive.so\"; " + line);
  }

  [[nodiscard]] ShellResult thinmm(const std::string& words) const { return run("thinmm " + words + kOptions); }

  void write_case(int m) const {
    scratch.write("c.json", R"({"format": "thinmm-case", "version": 1, "plans": [{}], "steps": [{"call": {"m": )" +
                                std::to_string(m) + "}}]}");
  }

  // A killed orphan stays a zombie until somebody reaps it.
  [[nodiscard]] bool child_ends() const {
    for (int attempt = 0; attempt < 2000; ++attempt) {
      std::string status;
      std::getline(std::ifstream("/proc/" + std::to_string(std::stoi(scratch.read("child"))) + "/stat"), status);
      if (status.empty() || status.find(") Z ") != std::string::npos) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }
};

TEST_F(Accidents, AKernelThatDoesNothingPassesNoCommand) {
  write_candidate("ON_PROJECT", "return THINMM_OK");
  write_case(0);
  EXPECT_THAT(thinmm("fuzz --m 0 --cases 10"), ends(1, "nothing was verified"));
  EXPECT_EQ(thinmm("check --only empty --m 0").status, 1);
  EXPECT_THAT(thinmm("replay c.json"), ends(1, "Nothing was verified"));
  write_candidate("", "");
  EXPECT_EQ(thinmm("replay c.json").status, 0);
}

TEST_F(Accidents, ACrashWhileTearingDownFailsEveryCommand) {
  write_case(1);
  write_candidate("ON_EXIT", "abort()");
  for (const char* words :
       {"check --only scored --m 1", "fuzz --cases 1 --m 1", "replay c.json", "perf --m 1 --sample-time 10ms"}) {
    EXPECT_THAT(thinmm(words), ends(1, "while tearing down: the worker was killed by signal 6")) << words;
  }
}

TEST_F(Accidents, AReleaseThatAbortsOrExitsFailsTheTimings) {
  for (const char* code : {"abort()", "_exit(0)"}) {
    write_candidate("ON_RELEASE", code);
    EXPECT_THAT(thinmm("perf --m 1 --sample-time 10ms"), ends(1, "while tearing down")) << code;
  }
}

TEST_F(Accidents, TheDeadlineHoldsForTearingDown) {
  write_candidate("ON_RELEASE", "hang()");
  EXPECT_THAT(thinmm("perf --m 1 --sample-time 10ms --deadline 1s"),
              ends(1, "while tearing down: the worker gave no answer in 5 s"));
}

TEST_F(Accidents, TheDeadlineHoldsForLoadingAndEndsTheCandidatesChildren) {
  write_candidate("ON_LOAD", "start_child(); hang()");
  EXPECT_THAT(thinmm("fuzz --deadline 1s --json r.json"), ends(1, "no answer in 5 s"));
  EXPECT_EQ(json("r.json").at("fuzz").at("failures").at(0).at("kind"), "hang");
  EXPECT_TRUE(child_ends());
}

TEST_F(Accidents, ACompilerThatHangsIsEndedWithItsFiles) {
  write_candidate("", "");
  scratch.write("cc.sh", "touch $TMPDIR/object; sleep 100 & echo $! >child; wait");
  EXPECT_THAT(run(std::string("CC='sh cc.sh' THINMM_COMPILE_SECONDS=2 thinmm check") + kOptions),
              ends(2, "did not finish in 2 s"));
  EXPECT_TRUE(child_ends());
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
}

TEST_F(Accidents, AnInterruptLeavesNoChildNoFolderAndNoEarlierPass) {
  write_candidate("", "");
  ASSERT_EQ(thinmm("check --only scored --m 1 --json r.json").status, 0);
  write_candidate("ON_PROJECT", "start_child(); kill(getppid(), SIGINT); hang()");
  // A shell's background jobs, as this test may be, ignore SIGINT.
  EXPECT_THAT(run(std::string("env --default-signal=INT thinmm check --json r.json") + kOptions + "; echo status $?"),
              ends(0, "status 130"));
  EXPECT_TRUE(child_ends());
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
  EXPECT_EQ(json("r.json").at("verdict"), "failed");
}

TEST_F(Accidents, AReportThatCannotBeWrittenLeavesNoEarlierPass) {
  const std::string check = "thinmm check --device host --shape 16x64 --only scored --m 1 --html r.html";
  ASSERT_EQ(shell(check).status, 0);
  ASSERT_THAT(scratch.read("r.html"), HasSubstr("passed"));
  EXPECT_THAT(shell("ulimit -f 1; " + check), ends(2, "r.html"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("r.html")));
}

TEST_F(Accidents, TheGatesOwnLackOfMemoryIsNoCrashOfTheCandidate) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer does not start under a limit on its address space";
#endif
  EXPECT_THAT(shell("ulimit -v 6000000; thinmm perf --device host --shape 65536x65536 --m 1"),
              ends(2, "the gate itself ran out of"));
}

TEST_F(Accidents, ControlCharactersInAFilesNameStayOffTheTerminal) {
  const std::string name = "\"$(printf 'a\\033[2J\\007')\"";
  const auto is_inert = testing::Not(testing::ContainsRegex("[\033\007]"));
  EXPECT_THAT(shell("thinmm check --candidate " + name).output, testing::AllOf(is_inert, HasSubstr("cannot read it")));
  const ShellResult check =
      shell("cp \"$LIB/candidates/mutant_host_changes_x.so\" " + name +
            ".so; thinmm check --device host --shape 16x64 --only scored --json r.json --candidate " + name + ".so");
  EXPECT_THAT(check.output, is_inert);
  scratch.write("again.sh",
                json("r.json").at("check").at("checks").at(0).at("failures").at(0).at("rerun").get<std::string>());
  EXPECT_THAT(shell("bash again.sh"), ends(1, "FAILED (input)"));
}

}  // namespace
}  // namespace thinmm::cli
