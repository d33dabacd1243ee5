// The functions of ext.h through the shared library, on the host and on a GPU. The conformance suite covers thinmm.h.
#include <chrono>

#include "api/ext_fixture.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::test {
namespace {

using testing::HasSubstr;

TEST_P(Ext, ACompactPlanOwnsAtMost77Percent) {
  const Bits weights = normal_weights(kRows * kColumns, 1);
  const Plan plan = prepare(describe(upload(weights), THINMM_COMPACT));
  const thinmm_plan_facts facts = facts_of(plan);
  EXPECT_EQ(facts.format, THINMM_FORMAT_PACKED);
  EXPECT_EQ(facts.original_bytes, weights.size() * 2);
  EXPECT_LE(facts.owned_bytes * 100, facts.original_bytes * 77);
  EXPECT_GT(facts.escapes, 0U);
  EXPECT_EQ(unpacked(plan), weights);
}

TEST_P(Ext, WeightsThatDoNotPackStayPlainAndSayWhy) {
  const Bits weights = random_bits(kRows * kColumns);
  const Plan plan = prepare(describe(upload(weights), THINMM_COMPACT));
  EXPECT_EQ(facts_of(plan).format, THINMM_FORMAT_PLAIN);
  EXPECT_THAT(facts_of(plan).reason, HasSubstr("escapes"));
  EXPECT_EQ(unpacked(plan), weights);
}

TEST_P(Ext, AnUpdateThatDoesNotFitChangesNothing) {
  const Plan plan = prepare(describe(upload(normal_weights(kRows * kColumns, 1)), THINMM_COMPACT));
  const Bits next = normal_weights(kRows * kColumns, 2);
  ASSERT_EQ(thinmm_update(plan.get(), upload(next).get(), kColumns, nullptr), THINMM_OK);
  EXPECT_EQ(thinmm_update(plan.get(), upload(random_bits(next.size())).get(), kColumns, nullptr), THINMM_UNSUPPORTED);
  EXPECT_THAT(thinmm_last_error(), HasSubstr("do not fit"));
  EXPECT_EQ(unpacked(plan), next);
}

TEST_P(Ext, APlanThatReadsTheCallersMatrixIsUpdatedFromThatAlone) {
  const Bits weights = normal_weights(kRows * kColumns, 1);
  const Memory data = upload(weights);
  const Plan plan = prepare(describe(data, 0));
  EXPECT_EQ(thinmm_update(plan.get(), upload(weights).get(), kColumns, nullptr), THINMM_INVALID_ARGUMENT);
  EXPECT_EQ(thinmm_update(plan.get(), data.get(), kColumns, nullptr), THINMM_OK);
}

TEST_P(Ext, AnUnforeseenExceptionIsNoRefusal) {
  const Memory data = upload(normal_weights(kRows * kColumns, 1));
  const thinmm_weights weights = describe(data, THINMM_COMPACT);
  const thinmm_allocator allocator{
      .struct_size = sizeof(thinmm_allocator),
      .allocate = [](void*, std::size_t, void*) -> void* { throw std::logic_error("odd"); },
      .release = [](void*, void*) {}};
  thinmm_plan* plan = nullptr;
  EXPECT_EQ(thinmm_prepare_with(&weights, &allocator, nullptr, &plan), THINMM_INTERNAL_ERROR);
  EXPECT_STREQ(thinmm_last_error(), "odd");
}

TEST_P(Ext, AllMemoryComesFromTheAllocatorAndGoesBack) {
  struct Ledger {
    std::vector<Memory> live;
    std::size_t limit = 0;
  } ledger;
  const thinmm_allocator allocator{.struct_size = sizeof(thinmm_allocator),
                                   .context = &ledger,
                                   .allocate =
                                       [](void* context, std::size_t bytes, void*) {
                                         auto& [live, limit] = *static_cast<Ledger*>(context);
                                         return live.size() < limit ? live.emplace_back(allocate(bytes)).get()
                                                                    : nullptr;
                                       },
                                   .release =
                                       [](void* context, void* memory) {
                                         std::erase_if(static_cast<Ledger*>(context)->live,
                                                       [&](const Memory& held) { return held.get() == memory; });
                                       }};
  const Memory data = upload(normal_weights(kRows * kColumns, 1));
  const thinmm_weights weights = describe(data, THINMM_COMPACT);
  thinmm_plan* refused = nullptr;
  for (ledger.limit = 0; ledger.limit < 2; ++ledger.limit) {
    EXPECT_EQ(thinmm_prepare_with(&weights, &allocator, nullptr, &refused), THINMM_OUT_OF_MEMORY);
    EXPECT_TRUE(ledger.live.empty());
  }
  Plan plan = prepare(weights, &allocator);
  EXPECT_EQ(ledger.live.size(), 1U);
  plan.reset();
  EXPECT_TRUE(ledger.live.empty());
}

TEST_P(Ext, XAndYMayBeColumnBlocksOfOneBuffer) {
  const Memory data = upload(Bits(kRows * kColumns, kOne));
  const Plan plan = prepare(describe(data, 0));
  constexpr std::int64_t kPitch = kColumns + kRows;
  const Memory buffer = upload(Bits(3 * kPitch + 8, kOne));
  const auto project_at = [&](std::int64_t y_column) {
    void* const y = static_cast<std::uint16_t*>(buffer.get()) + y_column;
    return project_with_workspace(plan,
                                  {.x = buffer.get(), .m = 3, .ldx = kPitch, .y = y, .ldy = kPitch, .rows = kRows});
  };
  EXPECT_EQ(project_at(kColumns - 1), THINMM_INVALID_ARGUMENT);
  EXPECT_EQ(project_at(kColumns + 1), THINMM_INVALID_ARGUMENT);
  ASSERT_EQ(project_at(kColumns), THINMM_OK) << thinmm_last_error();
  EXPECT_EQ(download(buffer, 3 * kPitch).back(), 0x4480);  // 1024
}

TEST_P(Ext, Fp32WeightsWriteFp32WithOrWithoutTheFlag) {
  const std::vector<float> values(kRows * kColumns, 257);  // Too many bits for BF16.
  const Memory data = allocate(values.size() * sizeof(float));
  copy(data.get(), values.data(), values.size() * sizeof(float));
  const Memory x = upload(Bits(kColumns, kOne));
  for (const std::uint32_t flags : {0U, std::uint32_t{THINMM_Y_F32}}) {
    thinmm_weights weights = describe(data, flags);
    weights.dtype = THINMM_F32;
    const Plan plan = prepare(weights);
    const Memory y = upload(Bits(2 * kRows));
    const thinmm_call call{.x = x.get(), .m = 1, .ldx = kColumns, .y = y.get(), .ldy = kRows, .rows = kRows};
    ASSERT_EQ(project_with_workspace(plan, call), THINMM_OK) << thinmm_last_error();
    std::vector<float> results(kRows);
    copy(results.data(), y.get(), results.size() * sizeof(float));
    EXPECT_THAT(results, testing::Each(257.0F * kColumns)) << "flags " << flags;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, Ext, testing::Values(THINMM_HOST));
INSTANTIATE_TEST_SUITE_P(Gpu, Ext, testing::Values(0));

#if THINMM_WITH_CUDA

class Tables : public Ext {
 protected:
  static std::string table_for(const std::string& card, const std::string& route) {
    cudaDeviceProp own{};
    EXPECT_EQ(cudaGetDeviceProperties(&own, 0), cudaSuccess);
    return "version=1\ncard=" + (card.empty() ? own.name : card) + "\nsms=" + std::to_string(own.multiProcessorCount) +
           "\ndtype=bf16 rows=512 k=1024 m=1-8 route=" + route + "\n";
  }

  static thinmm_route_choice choice_of_a_new_plan() {
    const Memory data = upload(normal_weights(kRows * kColumns, 1));
    const thinmm_call call{.struct_size = sizeof(thinmm_call), .m = 4, .ldx = kColumns, .ldy = kRows, .rows = kRows};
    thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
    EXPECT_EQ(thinmm_explain_route(prepare(describe(data, 0)).get(), &call, &choice), THINMM_OK);
    return choice;
  }
};

TEST_P(Tables, OneForThisCardIsUsedAndOneForAnotherRefused) {
  const Scratch scratch;
  const std::string usual = choice_of_a_new_plan().name;
  EXPECT_EQ(thinmm_load_table(scratch.write("other", table_for("Another", "general")).c_str()), THINMM_UNSUPPORTED);
  EXPECT_THAT(thinmm_last_error(), HasSubstr("is for Another"));
  EXPECT_EQ(choice_of_a_new_plan().name, usual);
  ASSERT_EQ(thinmm_load_table(scratch.write("own", table_for("", "general")).c_str()), THINMM_OK);
  EXPECT_STREQ(choice_of_a_new_plan().name, "general");
  ASSERT_EQ(thinmm_load_table(nullptr), THINMM_OK);
  EXPECT_EQ(choice_of_a_new_plan().name, usual);
}

TEST_P(Tables, AnAlgorithmThatThisCublasLtLacksIsPassedOver) {
  const Scratch scratch;
  ASSERT_EQ(thinmm_load_table(scratch.write("own", table_for("", "cublaslt:id=9999")).c_str()), THINMM_OK);
  const thinmm_route_choice choice = choice_of_a_new_plan();
  EXPECT_THAT(choice.name, testing::Not(HasSubstr("cublaslt")));
  EXPECT_THAT(choice.reason, HasSubstr("cuBLASLt declines"));
  ASSERT_EQ(thinmm_load_table(nullptr), THINMM_OK);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Tables, testing::Values(0));

class Speed : public Ext {};

TEST_P(Speed, Packing64MibTakesUnder20Ms) {
  const Memory data = upload(normal_weights(std::size_t{4096} * 8192, 1));
  const thinmm_weights weights = describe(data, 0, 4096, 8192);
  const Plan first = prepare(weights);
  std::vector<double> milliseconds;
  for (int i = 0; i < 5; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const Plan plan = prepare(weights);
    milliseconds.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    EXPECT_EQ(facts_of(plan).format, THINMM_FORMAT_PACKED);
  }
  std::ranges::sort(milliseconds);
  std::cout << "median " << milliseconds[2] << " ms; " << facts_of(first).packed_bytes << " of "
            << facts_of(first).original_bytes << " bytes\n";
  EXPECT_LT(milliseconds[2], 20);
}

INSTANTIATE_TEST_SUITE_P(Timed, Speed, testing::Values(0));

#endif

}  // namespace
}  // namespace thinmm::test
