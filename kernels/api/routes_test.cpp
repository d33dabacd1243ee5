// What holds between routes, kernels and contexts on a GPU. The conformance suite checks each route on its own.
#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <iostream>
#include <optional>

#include "api/ext_fixture.hpp"

#if THINMM_WITH_CUDA
#include "support/testing/green_context.hpp"

namespace thinmm::test {
namespace {

// They need not share a GPC, so that no cluster of more than two can launch.
struct ScatteredSms : GreenContext {
  ScatteredSms() : GreenContext(16, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING) {}
};

// So that no kernel waits for the host to launch it.
void run_as_graph(const std::function<void(cudaStream_t)>& enqueue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal), cudaSuccess);
  enqueue(cudaStreamPerThread);
  ASSERT_EQ(cudaStreamEndCapture(cudaStreamPerThread, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&ready, graph), cudaSuccess);
  EXPECT_EQ(cudaGraphLaunch(ready, cudaStreamPerThread), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(cudaStreamPerThread), cudaSuccess);
  cudaGraphExecDestroy(ready);
  cudaGraphDestroy(graph);
}

class Routes : public Ext {
 protected:
  static constexpr std::int64_t kDepth = 8192;

  static thinmm_call call_of(std::int64_t m, std::int64_t rows) {
    return {.struct_size = sizeof(thinmm_call), .m = m, .ldx = kDepth, .ldy = rows, .rows = rows};
  }

  static Bits project(const Plan& plan, thinmm_call call, const Memory& x, cudaStream_t stream = nullptr,
                      std::optional<std::size_t> workspace_bytes = {}) {
    const Memory y = allocate(call.m * call.rows * 2);
    call.workspace_bytes = workspace_bytes.value_or(thinmm_workspace_bytes(plan.get()));
    const Memory workspace = allocate(call.workspace_bytes);
    call.x = x.get();
    call.y = y.get();
    call.workspace = workspace.get();
    EXPECT_EQ(thinmm_project(plan.get(), &call, stream), THINMM_OK) << thinmm_last_error();
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    return download(y, call.m * call.rows);
  }

  static std::string route_of(const Plan& plan, const thinmm_call& call) {
    thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
    EXPECT_EQ(thinmm_explain_route(plan.get(), &call, &choice), THINMM_OK);
    return std::string(choice.name) + ", " + choice.reason;
  }

  // x picks one column of W for each token, so that every order of summation has the same bits.
  static void expect_columns(const Plan& plan, const Bits& weights, std::int64_t m, cudaStream_t stream) {
    const auto rows = static_cast<std::int64_t>(weights.size()) / kDepth;
    Bits x(m * kDepth);
    Bits expected;
    for (std::int64_t token = 0; token < m; ++token) {
      const std::int64_t column = token * 131 % kDepth;
      x[token * kDepth + column] = kOne;
      for (std::int64_t row = 0; row < rows; ++row) expected.push_back(weights[row * kDepth + column]);
    }
    const Memory on_device = upload(x);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_TRUE(project(plan, call_of(m, rows), on_device, stream) == expected) << rows << " rows, M = " << m;
  }
};

// CTest gives each of these tests a process of its own.
TEST_P(Routes, AFirstPrepareInAGreenContextLeavesTheWholeCardItsRoutes) {
  const Bits weights = normal_weights(2304 * kDepth, 1);
  const Memory data = upload(weights);
  const auto routes_of = [](const Plan& plan) {
    std::string routes;
    for (const std::int64_t m : {1, 16, 32, 64, 128, 256, 700}) routes += route_of(plan, call_of(m, 2304)) + "\n";
    return routes;
  };
  // The right routes differ from card to card, so they come from a new process that has no green context.
  std::string undisturbed;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ASSERT_EXIT((std::cerr << routes_of(prepare(describe(data, 0, 2304, kDepth))), std::_Exit(0)),
              testing::ExitedWithCode(0),
              testing::Truly([&](const std::string& printed) { return !(undisturbed = printed).empty(); }));

  ScatteredSms sms;
  const Plan plan = prepare(describe(data, 0, 2304, kDepth));
  expect_columns(plan, weights, 32, nullptr);
  EXPECT_NE(routes_of(plan), undisturbed);
  sms.step_out();
  EXPECT_EQ(routes_of(plan), undisturbed);
  expect_columns(plan, weights, 700, nullptr);
}

// Loading a kernel waits for all of the context's work, so the call would not return while that is held up.
TEST_P(Routes, APrepareInAGreenContextLoadsTheWholeCardsKernels) {
  constexpr std::int64_t kUnlistedRows = 2560;
  const Memory data = upload(normal_weights(kUnlistedRows * kDepth, 1));
  const Memory x = upload(Bits(700 * kDepth));
  const Memory y = allocate(std::size_t{700} * kUnlistedRows * 2);
  ScatteredSms sms;
  const Plan plan = prepare(describe(data, 0, kUnlistedRows, kDepth));
  sms.step_out();
  const Memory workspace = allocate(thinmm_workspace_bytes(plan.get()));
  thinmm_call call = call_of(700, kUnlistedRows);
  call.x = x.get();
  call.y = y.get();
  call.workspace = workspace.get();
  call.workspace_bytes = thinmm_workspace_bytes(plan.get());
  ASSERT_THAT(route_of(plan, call), testing::StartsWith("cublaslt"));

  std::promise<void> returned;
  const auto hold_up = [](void* until) {
    static_cast<std::promise<void>*>(until)->get_future().wait_for(std::chrono::seconds(5));
  };
  ASSERT_EQ(cudaLaunchHostFunc(nullptr, hold_up, &returned), cudaSuccess);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(thinmm_project(plan.get(), &call, nullptr), THINMM_OK);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(4));
  returned.set_value();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST_P(Routes, EveryCallSucceedsOnAGreenContextsStream) {
  for (const std::int64_t rows : {512, 2304}) {
    const Bits weights = normal_weights(rows * kDepth, 1);
    const Memory data = upload(weights);
    for (const std::uint32_t flags : {0U, std::uint32_t{THINMM_COMPACT}}) {
      const Plan plan = prepare(describe(data, flags, rows, kDepth));
      ScatteredSms sms;
      sms.step_out();
      for (const std::int64_t m : {1, 16, 32, 128, 256, 700}) expect_columns(plan, weights, m, sms.stream());
    }
  }
}

TEST_P(Routes, AnInvariantPlanKeepsItsBitsInAGreenContext) {
  const Memory x = upload(normal_weights(300 * kDepth, 2));
  for (const std::int64_t rows : {512, 2304}) {
    const Memory data = upload(normal_weights(rows * kDepth, 1));
    const thinmm_weights weights = describe(data, THINMM_BATCH_INVARIANT, rows, kDepth);
    const Plan made_outside = prepare(weights);
    const Bits usual = project(made_outside, call_of(300, rows), x);
    const ScatteredSms sms;
    EXPECT_TRUE(project(made_outside, call_of(300, rows), x) == usual) << rows << " rows";
    EXPECT_TRUE(project(prepare(weights), call_of(300, rows), x) == usual) << rows << " rows";
  }
}

// Each line is one order of summation. The last row's products underflow to zeros, whose sign must not differ either.
TEST_P(Routes, KernelsThatShareAnOrderOfSummationGiveTheSameBits) {
  constexpr std::int64_t kRaggedRows = 1832;
  constexpr std::int64_t kManyTokens = 1500;
  constexpr std::uint16_t kTiny = 0x0d80;
  constexpr std::uint16_t kSign = 0x8000;
  Bits weights = normal_weights(kRaggedRows * kDepth, 1);
  Bits tokens = normal_weights(kManyTokens * kDepth, 2);
  std::fill_n(weights.rbegin(), kDepth, kTiny | kSign);
  std::fill_n(tokens.begin(), kDepth, kTiny);
  const Memory data = upload(weights);
  const Memory x = upload(tokens);
  const Plan plan = prepare(describe(data, 0, kRaggedRows, kDepth));
  const auto first_tokens = [&](const char* route, std::int64_t m) {
    EXPECT_EQ(thinmm_force_route(plan.get(), route), THINMM_OK) << route;
    return project(plan, call_of(m, kRaggedRows), x);
  };
  for (const auto& [any_m, few] : std::initializer_list<std::pair<const char*, std::vector<const char*>>>{
           {"wide:width=256:across=2",
            {"wide:width=32", "packed:width=64:across=2", "packed:width=128:across=2", "plain:width=64:across=2",
             "plain:width=192"}},
           {"wide:width=176:across=2:split=2:sets=2",
            {"wide:width=128:split=2", "packed:width=32:along=2", "packed:width=128:across=2:split=2"}},
           {"wide:width=192:across=2:split=3:sets=2",
            {"wide:width=128:split=3", "packed:width=96:across=2:split=3", "packed:width=16:along=3",
             "packed:width=32:along=3:rows=40"}},
           {"wide:width=128:across=2:split=3:sets=2", {"wide:width=128:split=3"}},
           {"wide:width=144:across=2:split=4:sets=2", {"wide:width=256:across=2:split=4"}},
           {"wide:width=208:across=2:split=4:sets=2", {"wide:width=256:across=2:split=4"}},
           {"wide:width=224:across=2:split=2:sets=2", {"packed:width=32:along=2"}},
           {"wide:width=240:across=2:split=4:sets=2", {"wide:width=256:across=2:split=4"}},
           {"wide:width=256:across=2:split=3:sets=2", {"packed:width=16:along=3"}},
           {"wide:width=256:across=2:split=2:always=1", {"packed:width=64:along=2"}}}) {
    const Bits all = first_tokens(any_m, kManyTokens);
    for (const char* route : few) {
      const Bits some = first_tokens(route, 100);
      EXPECT_TRUE(std::equal(some.begin(), some.end(), all.begin())) << route;
    }
  }
}

// A lone token has no tail, so it shows the bits that a tail's rows must have.
TEST_P(Routes, AnInvariantPlansTailsKeepItsBits) {
  constexpr std::int64_t kManyTokens = 1024;
  const Memory x = upload(normal_weights(kManyTokens * kDepth, 2));
  std::string routes;
  for (const std::int64_t rows : {2560, 5120, 7168, 17408}) {
    const Memory data = upload(normal_weights(rows * kDepth, 1));
    const Plan plan = prepare(describe(data, THINMM_COMPACT | THINMM_BATCH_INVARIANT, rows, kDepth));
    ASSERT_THAT(route_of(plan, call_of(1, rows)), testing::Not(testing::HasSubstr("tail")));
    const Bits alone = project(plan, call_of(1, rows), x);
    for (const std::int64_t m : {64, 128, 256, 512, 1024}) {
      const Bits all = project(plan, call_of(m, rows), x);
      routes += route_of(plan, call_of(m, rows)) + "\n";
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), all.begin())) << route_of(plan, call_of(m, rows));
    }
  }
  EXPECT_THAT(routes, testing::AllOf(testing::HasSubstr("the tail runs beside"), testing::HasSubstr("runs after")));
}

// A bias takes a route to its kernel for any ending.
TEST_P(Routes, ABiasOfZerosChangesNoBit) {
  const Memory x = upload(normal_weights(40 * kDepth, 2));
  const Memory data = upload(normal_weights(kRows * kDepth, 1));
  const Memory zeros = upload(Bits(kRows));
  const Plan plan = prepare(describe(data, THINMM_COMPACT, kRows, kDepth));
  ASSERT_GT(thinmm_route_count(plan.get()), 50U);
  for (std::size_t i = 0; const char* route = thinmm_route_name(plan.get(), i); ++i) {
    ASSERT_EQ(thinmm_force_route(plan.get(), route), THINMM_OK);
    thinmm_call with_bias = call_of(40, kRows);
    with_bias.bias = zeros.get();
    EXPECT_TRUE(project(plan, with_bias, x) == project(plan, call_of(40, kRows), x)) << route;
  }
}

// The last round is shared, after whole ones and in a second band of tokens, and the last rows and tokens are ragged.
TEST_P(Routes, TheWideKernelDealsOutEveryJobOnce) {
  constexpr std::int64_t kRaggedRows = 1832;
  const Bits weights = normal_weights(kRaggedRows * kDepth, 1);
  const Memory data = upload(weights);
  const Plan plan = prepare(describe(data, THINMM_COMPACT, kRaggedRows, kDepth));
  for (const char* route :
       {"wide:width=256:across=2:split=2", "wide:width=192:across=3:split=4", "wide:width=304:across=2:split=3",
        "wide:width=352:across=2:split=2", "wide:width=128:split=2", "wide:width=144:across=2",
        "wide:width=176:across=2:split=2:sets=2", "wide:width=144:across=2:split=3:sets=2",
        "wide:width=192:across=2:split=4:sets=2", "wide:width=208:across=2:split=3:sets=2",
        "wide:width=224:across=2:split=4:sets=2", "wide:width=240:across=2:split=3:sets=2",
        "wide:width=256:across=2:split=2:sets=2", "wide:width=240:across=2:split=3:always=1"}) {
    SCOPED_TRACE(route);
    ASSERT_EQ(thinmm_force_route(plan.get(), route), THINMM_OK);
    expect_columns(plan, weights, 2651, nullptr);
  }
}

// After a head that fills the card, beside one of each kernel, and with no rows left for a head.
TEST_P(Routes, ATailTakesTheRowsThatItsHeadLeaves) {
  constexpr std::int64_t kRaggedRows = 2571;
  const Bits weights = normal_weights(kRaggedRows * kDepth, 1);
  const Memory data = upload(weights);
  const Plan plan = prepare(describe(data, THINMM_COMPACT, kRaggedRows, kDepth));
  for (const auto& [route, m, reason] : {std::tuple{"wide:width=256:across=2:tail=1163", 3000, "the tail runs after"},
                                         {"wide:width=256:split=3:tail=75", 250, "the tail runs beside"},
                                         {"packed:width=128:across=2:split=3:tail=139", 250, "the tail runs beside"},
                                         {"wide:width=64:tail=2571", 100, "forced$"}}) {
    SCOPED_TRACE(route);
    ASSERT_EQ(thinmm_force_route(plan.get(), route), THINMM_OK);
    EXPECT_THAT(route_of(plan, call_of(m, kRaggedRows)), testing::ContainsRegex(reason));
    expect_columns(plan, weights, m, nullptr);
  }
}

// Each call turns a token's values by half and one more, into the buffer that the call before it read. So a tail reads
// what the last head wrote, and a head of few CTAs is still at work long after its own tail.
TEST_P(Routes, ATailBesideItsHeadKeepsTheStreamsOrder) {
  constexpr std::int64_t kTokens = 16;
  constexpr std::int64_t kCalls = 40;
  constexpr std::int64_t kTurn = kDepth / 2 + 1;
  Bits weights(kDepth * kDepth);
  for (std::int64_t row = 0; row < kDepth; ++row) weights[row * kDepth + (row + kTurn) % kDepth] = kOne;
  const Bits first = normal_weights(kTokens * kDepth, 1);
  Bits expected = first;
  for (auto token = expected.begin(); token != expected.end(); token += kDepth) {
    std::rotate(token, token + kCalls * kTurn % kDepth, token + kDepth);
  }
  const Memory data = upload(weights);
  const Plan plan = prepare(describe(data, THINMM_COMPACT, kDepth, kDepth));
  const Memory workspace = allocate(thinmm_workspace_bytes(plan.get()));
  for (const char* route : {"wide:width=352:across=2:tail=64", "packed:width=128:across=2:tail=64"}) {
    ASSERT_EQ(thinmm_force_route(plan.get(), route), THINMM_OK);
    const std::array buffers{upload(first), upload(Bits(first.size()))};
    thinmm_call call = call_of(kTokens, kDepth);
    EXPECT_THAT(route_of(plan, call), testing::HasSubstr("the tail runs beside"));
    call.workspace = workspace.get();
    call.workspace_bytes = thinmm_workspace_bytes(plan.get());
    run_as_graph([&](cudaStream_t stream) {
      for (std::int64_t i = 0; i < kCalls; ++i) {
        call.x = buffers.at(i % 2).get();
        call.y = buffers.at(1 - i % 2).get();
        EXPECT_EQ(thinmm_project(plan.get(), &call, stream), THINMM_OK) << thinmm_last_error();
      }
    });
    EXPECT_TRUE(download(buffers.at(kCalls % 2), first.size()) == expected) << route;
  }
}

// With fewer clusters than are reordered, and with more.
TEST_P(Routes, ThePairedKernelDoesEveryJobOnce) {
  constexpr std::int64_t kRaggedRows = 1832;
  const Bits weights = normal_weights(kRaggedRows * kDepth, 1);
  const Memory data = upload(weights);
  const Plan plan = prepare(describe(data, 0, kRaggedRows, kDepth));
  ASSERT_EQ(thinmm_force_route(plan.get(), "plain:width=72:across=2:split=2"), THINMM_OK);
  for (const std::int64_t m : {50, 250, 651}) expect_columns(plan, weights, m, nullptr);
}

TEST_P(Routes, AWorkspaceOf8MibServesEveryCall) {
  const Memory x = upload(Bits(512 * kDepth, kOne));
  const Memory data = upload(Bits(2304 * kDepth, kOne));
  const Plan plan = prepare(describe(data, 0, 2304, kDepth));
  for (const std::int64_t m : {288, 400, 512}) {
    EXPECT_THAT(project(plan, call_of(m, 2304), x, nullptr, 8 << 20), testing::Each(0x4600)) << "8192 at M = " << m;
  }
}

TEST_P(Routes, AForcedOneHoldsUntilItIsLifted) {
  const Memory data = upload(normal_weights(kDepth * kDepth, 1));
  const Plan plan = prepare(describe(data, THINMM_COMPACT, kDepth, kDepth));
  const thinmm_call call = call_of(16, kDepth);
  const std::string usual = route_of(plan, call);
  for (const std::string route : {"wide:width=64", "wide:width=256"}) {
    ASSERT_EQ(thinmm_force_route(plan.get(), route.c_str()), THINMM_OK);
    EXPECT_EQ(route_of(plan, call), route + ", forced");
  }
  ASSERT_EQ(thinmm_force_route(plan.get(), nullptr), THINMM_OK);
  EXPECT_EQ(route_of(plan, call), usual);
}

TEST_P(Routes, ARoutesVariantsReplaceTheList) {
  const Memory data = upload(normal_weights(kRows * kColumns, 1));
  const Plan plan = prepare(describe(data, 0));
  ASSERT_EQ(thinmm_search_variants(plan.get(), "wide:width=64", 1), THINMM_OK);
  EXPECT_STREQ(thinmm_route_name(plan.get(), 1), "wide:width=64:warm=1");
  ASSERT_EQ(thinmm_search_variants(plan.get(), "wide:width=64", 2), THINMM_OK);
  EXPECT_EQ(thinmm_route_count(plan.get()), 0U);
}

TEST_P(Routes, OneThatIsNotCompiledCannotBeForced) {
  const Memory data = upload(normal_weights(kRows * kColumns, 1));
  EXPECT_EQ(thinmm_force_route(prepare(describe(data, 0)).get(), "plain:width=48"), THINMM_INVALID_ARGUMENT);
  EXPECT_THAT(thinmm_last_error(), testing::HasSubstr("No kernel is compiled"));
}

INSTANTIATE_TEST_SUITE_P(GpuAlone, Routes, testing::Values(0));

}  // namespace
}  // namespace thinmm::test

#endif
