// Weights, memory and plans for the tests of the shared library.
#pragma once

#include <gmock/gmock.h>
#include <thinmm/ext.h>

#include <bit>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#if THINMM_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace thinmm::test {

using Bits = std::vector<std::uint16_t>;
using Plan = std::unique_ptr<thinmm_plan, decltype(&thinmm_release)>;
using Memory = std::shared_ptr<void>;

constexpr std::int64_t kRows = 512;
constexpr std::int64_t kColumns = 1024;
constexpr std::uint16_t kOne = 0x3f80;

inline Bits normal_weights(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 0.02F);
  Bits weights(count);
  constexpr std::size_t kPeriod = 1000003;
  for (std::size_t i = 0; i < count; ++i) {
    weights[i] = i < kPeriod ? std::bit_cast<std::uint32_t>(normal(random)) >> 16 : weights[i - kPeriod];
  }
  return weights;
}

inline Bits random_bits(std::size_t count) {
  Bits weights(count);
  std::ranges::generate(weights, std::mt19937(1));
  return weights;
}

// The parameter is THINMM_HOST or 0.
class Ext : public testing::TestWithParam<std::uint32_t> {
 protected:
  void SetUp() override {
    if (GetParam() == THINMM_HOST) return;
#if THINMM_WITH_CUDA
    cudaDeviceProp card{};
    if (cudaGetDeviceProperties(&card, 0) == cudaSuccess && card.major == 9) return;
#endif
    GTEST_SKIP() << "no Hopper GPU";
  }

  static Memory allocate(std::size_t bytes) {
#if THINMM_WITH_CUDA
    void* memory = nullptr;
    if (GetParam() != THINMM_HOST && cudaMalloc(&memory, bytes) == cudaSuccess) return {memory, cudaFree};
#endif
    return {std::aligned_alloc(256, (bytes / 256 + 1) * 256), std::free};
  }

  static void copy(void* to, const void* from, std::size_t bytes) {
#if THINMM_WITH_CUDA
    if (GetParam() != THINMM_HOST) {
      ASSERT_EQ(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaSuccess);
      return;
    }
#endif
    std::memcpy(to, from, bytes);
  }

  static Memory upload(const Bits& values) {
    Memory memory = allocate(values.size() * 2);
    copy(memory.get(), values.data(), values.size() * 2);
    return memory;
  }

  static Bits download(const Memory& memory, std::size_t count) {
    Bits values(count);
    copy(values.data(), memory.get(), count * 2);
    return values;
  }

  static thinmm_weights describe(const Memory& data, std::uint32_t flags, std::int64_t n = kRows,
                                 std::int64_t k = kColumns) {
    return {.struct_size = sizeof(thinmm_weights),
            .flags = flags | GetParam(),
            .data = data.get(),
            .n = n,
            .k = k,
            .ld = k};
  }

  static Plan prepare(const thinmm_weights& weights, const thinmm_allocator* allocator = nullptr) {
    thinmm_plan* plan = nullptr;
    EXPECT_EQ(thinmm_prepare_with(&weights, allocator, nullptr, &plan), THINMM_OK) << thinmm_last_error();
    return {plan, thinmm_release};
  }

  static thinmm_status project_with_workspace(const Plan& plan, thinmm_call call) {
    call.struct_size = sizeof call;
    call.workspace_bytes = thinmm_workspace_bytes(plan.get());
    const Memory workspace = upload(Bits((call.workspace_bytes / 2) + 1));
    call.workspace = workspace.get();
    return thinmm_project(plan.get(), &call, nullptr);
  }

  static thinmm_plan_facts facts_of(const Plan& plan) {
    thinmm_plan_facts facts{.struct_size = sizeof(thinmm_plan_facts)};
    EXPECT_EQ(thinmm_get_facts(plan.get(), &facts), THINMM_OK);
    return facts;
  }

  static Bits unpacked(const Plan& plan) {
    const Memory out = allocate(kRows * kColumns * 2);
    EXPECT_EQ(thinmm_unpack(plan.get(), out.get(), kColumns, nullptr), THINMM_OK);
    return download(out, kRows * kColumns);
  }
};

}  // namespace thinmm::test
