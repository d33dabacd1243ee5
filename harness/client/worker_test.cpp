// Candidates as users hand them in, and what the worker makes of their accidents.
#include <gmock/gmock.h>

#include <filesystem>

#include "harness/client/run_case.hpp"
#include "harness/client/test_support.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::harness {
namespace {

using reference::Case;
using reference::Op;
using reference::single_call;
using testing::HasSubstr;

reference::Weights small() { return {.n = 24, .k = 40}; }

// A candidate in C whose thinmm_project is `body`.
std::string source_with(const std::string& body, const std::string& more = "") {
  return "#include <stdio.h>\n#include <stdlib.h>\n#include \"thinmm.h\"\n"
         "thinmm_status thinmm_prepare(const thinmm_weights* w, void* s, thinmm_plan** p) { *p = malloc(1); return 0; "
         "}\n"
         "void thinmm_release(thinmm_plan* p) { free(p); }\n"
         "thinmm_status thinmm_project(const thinmm_plan* p, const thinmm_call* c, void* s) {" +
         body + "}\n" + more;
}

class HostWorker : public testing::Test {
 protected:
  Worker load(const std::string& name, const std::string& contents) {
    file = resolve_candidate(scratch.write(name, contents), DeviceKind::kHost);
    return Worker({.candidates = {file.path}, .workload = small_workload(DeviceKind::kHost)});
  }

  test::Scratch scratch;
  CandidateFile file;
};

TEST_F(HostWorker, GoesOnAfterACrash) {
  Worker worker(with_test_candidate("mutant_host_runs_empty_batch"));
  EXPECT_EQ(run_case(worker, single_call(small(), {.m = 0})).kind, "crash");
  EXPECT_EQ(run_case(worker, single_call(small(), {.m = 2})).outcome, Outcome::kPassed);
}

TEST_F(HostWorker, GoesOnAfterAHang) {
  Worker worker(with_test_candidate("mutant_host_hangs"));
  EXPECT_EQ(run_case(worker, single_call(small(), {.m = 33}), 0.2).kind, "hang");
  EXPECT_EQ(run_case(worker, single_call(small(), {.m = 2})).outcome, Outcome::kPassed);
}

TEST_F(HostWorker, AnExitWithStatusZeroIsNoPass) {
  Worker worker = load("exits.c", source_with("exit(0);"));
  const Verdict verdict = run_case(worker, single_call(small(), {}));
  EXPECT_EQ(verdict.kind, "crash");
  EXPECT_THAT(verdict.message, HasSubstr("exited with status 0"));
}

TEST_F(HostWorker, WhatACandidatePrintsOrSaysDoesNoHarm) {
  Worker worker = load("talks.c", source_with(R"(puts("{"); return THINMM_CUDA_ERROR;)",
                                              R"(const char* thinmm_last_error(void) { return "bad \xff \033[2J"; })"));
  const Verdict verdict = run_case(worker, single_call(small(), {}));
  EXPECT_EQ(verdict.kind, "status");
  EXPECT_THAT(verdict.message, HasSubstr("thinmm_project answered THINMM_CUDA_ERROR: bad "));
  EXPECT_THAT(verdict.message, testing::Not(HasSubstr("\033")));
}

TEST_F(HostWorker, UnsupportedIsASkipButOnTheWorkloadsOwnCalls) {
  Worker worker(with_test_candidate("mutant_host_declines_workload"));
  const reference::Weights layer = weights_of(worker.options().workload.layers.front(), 1);
  EXPECT_EQ(run_case(worker, single_call(layer, {.m = 40})).kind, "status");
  EXPECT_EQ(run_case(worker, single_call(layer, {.m = 40, .x = {.pad = 8}})).outcome, Outcome::kSkipped);
  EXPECT_EQ(run_case(worker, single_call(small(), {.m = 40})).outcome, Outcome::kSkipped);
}

TEST_F(HostWorker, AnySequenceOfStepsIsValid) {
  Worker worker(with_test_candidate("host_naive"));
  const Case test{.plans = {small(), small()},
                  .steps = {{.op = Op::kReplay},
                            {.op = Op::kRelease},
                            {.op = Op::kCapture, .stream = 2, .call = {.m = 3}},
                            {.op = Op::kReplay, .repeats = 4},
                            {.op = Op::kReplay, .repeats = 5},
                            {.plan = 1, .stream = 1, .repeats = 6},
                            {.op = Op::kPrepare},
                            {.op = Op::kReplay, .repeats = 7}}};
  const Verdict verdict = run_case(worker, test);
  EXPECT_EQ(verdict.outcome, Outcome::kPassed) << verdict.message;
  const auto repeats = [](int count) { return testing::Field(&CallRecord::repeats, count); };
  EXPECT_THAT(verdict.calls, testing::ElementsAre(repeats(4), repeats(5), repeats(6)));
}

TEST_F(HostWorker, ABadFileIsAnInputErrorThatNamesTheCause) {
  const auto loading = [this](const char* name, const char* contents) {
    return [=, this] { load(name, contents).traits(); };
  };
  const auto refuses_with = [](const auto& message) { return testing::ThrowsMessage<support::InputError>(message); };
  EXPECT_THAT(loading("my kernel.c", "int x = ;"),
              refuses_with(testing::AllOf(HasSubstr("does not compile"), HasSubstr("kernel.c:1"))));
  EXPECT_THAT(loading("empty.c", "int x;"), refuses_with(HasSubstr("exports no thinmm_prepare")));
  EXPECT_THAT(loading("text.so", "no library"), refuses_with(HasSubstr("does not load")));
  EXPECT_THAT(loading("notes.txt", ""), refuses_with(HasSubstr("a candidate is a shared library")));
  EXPECT_THROW(resolve_candidate(scratch.path("missing.so"), DeviceKind::kHost), support::InputError);
}

TEST(Deadline, LetsManySmallExpertsBePackedOnASharedGpu) {
  constexpr double kMatrices = 3 * 1024;
  constexpr double kTurnSeconds = 16 * 2e-3;  // of sixteen processes
  const reference::Weights layer{.n = 8, .k = 8, .experts = reference::Experts{.count = 1024}};
  EXPECT_GT(deadline_for({.plans = {layer}}, DeviceKind::kCuda), kMatrices * kTurnSeconds);
  EXPECT_LT(deadline_for({.plans = {small()}}, DeviceKind::kCuda), 16);
}

TEST_F(HostWorker, ACompiledCandidateLeavesNothingBehind) {
  load("a.c", source_with("return 0;"));
  const std::filesystem::path library = file.path;
  EXPECT_TRUE(exists(library));
  file = {};
  EXPECT_FALSE(exists(library.parent_path()));
}

}  // namespace
}  // namespace thinmm::harness
