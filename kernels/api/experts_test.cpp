// What experts.h promises beyond the results, which the gate and the Python package's tests judge.
#include <thinmm/experts.h>

#include <functional>

#include "api/ext_fixture.hpp"

#if THINMM_WITH_CUDA
#include "support/testing/green_context.hpp"
#endif

namespace thinmm::test {
namespace {

constexpr std::int64_t kExperts = 16;
constexpr std::int64_t kHidden = 264;
constexpr std::int64_t kInner = 136;
constexpr std::int64_t kMatrix = kHidden * kInner;
constexpr std::int64_t kBatchTokens = 700;
constexpr std::int64_t kTopK = 2;

class Experts : public Ext {
 protected:
  using Layer = std::unique_ptr<thinmm_experts, decltype(&thinmm_experts_release)>;

  struct Batch {
    std::vector<Memory> memory;
    thinmm_experts_call call;
  };

  static thinmm_experts_weights zeros() {
    return {.struct_size = sizeof(thinmm_experts_weights),
            .flags = GetParam(),
            .experts = kExperts,
            .hidden = kHidden,
            .inner = kInner};
  }

  // Gate and up of every expert, then down of every expert.
  static const Bits& values() {
    static const Bits kValues = normal_weights(3 * kExperts * kMatrix, 1);
    return kValues;
  }

  static Layer make_layer(const thinmm_allocator* allocator = nullptr) {
    const Memory data = upload(values());
    thinmm_experts_weights weights = zeros();
    weights.gate_up = data.get();
    weights.down = static_cast<std::uint16_t*>(data.get()) + 2 * kExperts * kMatrix;
    thinmm_experts* plan = nullptr;
    EXPECT_EQ(thinmm_experts_prepare(&weights, allocator, nullptr, &plan), THINMM_OK) << thinmm_last_error();
    return {plan, thinmm_experts_release};
  }

  static Bits matrix_of(const Layer& layer, std::int64_t expert, thinmm_expert_matrix matrix) {
    const Memory out = allocate(kMatrix * 2);
    const std::int64_t ld = matrix == THINMM_DOWN ? kInner : kHidden;
    EXPECT_EQ(thinmm_experts_unpack(layer.get(), expert, matrix, out.get(), ld, nullptr), THINMM_OK);
    return download(out, kMatrix);
  }

  static Batch batch_for(const Layer& layer) {
    Bits ids(2 * kBatchTokens * kTopK);  // as halves of words, like the weights
    Bits weights(ids.size());
    for (std::size_t slot = 0; slot < ids.size() / 2; ++slot) {
      ids[2 * slot] = slot * 7 % kExperts;
      weights[2 * slot + 1] = kOne;
    }
    const std::size_t bytes = thinmm_experts_workspace_bytes(layer.get(), kBatchTokens, kTopK);
    const std::vector memory{upload(normal_weights(kBatchTokens * kHidden, 2)),
                             upload(Bits(kBatchTokens * kHidden, kOne)), upload(ids), upload(weights),
                             upload(random_bits(bytes / 2 + 1))};
    return {memory,
            {.struct_size = sizeof(thinmm_experts_call),
             .x = memory[0].get(),
             .m = kBatchTokens,
             .ldx = kHidden,
             .y = memory[1].get(),
             .ldy = kHidden,
             .ids = static_cast<std::int32_t*>(memory[2].get()),
             .weights = static_cast<float*>(memory[3].get()),
             .top_k = kTopK,
             .workspace = memory[4].get(),
             .workspace_bytes = bytes}};
  }

  static Bits y_of(const Batch& batch) { return download(batch.memory[1], kBatchTokens * kHidden); }
  static void expect_refusal(thinmm_status status, const char* cause) {
    EXPECT_NE(status, THINMM_OK);
    EXPECT_THAT(thinmm_last_error(), testing::HasSubstr(cause));
  }
};

TEST_P(Experts, EachMatrixComesFromItsPlaceInTheEnginesTensors) {
  const Layer layer = make_layer();
  const auto nth = [](std::int64_t index) {
    return Bits(values().begin() + index * kMatrix, values().begin() + (index + 1) * kMatrix);
  };
  for (const std::int64_t expert : {std::int64_t{0}, kExperts - 1}) {
    EXPECT_EQ(matrix_of(layer, expert, THINMM_GATE), nth(2 * expert));
    EXPECT_EQ(matrix_of(layer, expert, THINMM_UP), nth(2 * expert + 1));
    EXPECT_EQ(matrix_of(layer, expert, THINMM_DOWN), nth(2 * kExperts + expert));
  }
}

TEST_P(Experts, AnUpdateWithoutMemoryForItsEscapesChangesNothing) {
  struct Heap {
    std::vector<Memory> blocks;
    std::size_t largest = SIZE_MAX;
  } heap;
  const auto take = [](void* context, std::size_t bytes, void*) {
    Heap& own = *static_cast<Heap*>(context);
    return bytes > own.largest ? nullptr : own.blocks.emplace_back(allocate(bytes)).get();
  };
  const auto give_back = [](void* context, void* memory) {
    std::erase_if(static_cast<Heap*>(context)->blocks, [&](const Memory& block) { return block.get() == memory; });
  };
  const thinmm_allocator allocator{sizeof(thinmm_allocator), 0, &heap, take, give_back};
  Layer layer = make_layer(&allocator);
  const Bits before = matrix_of(layer, 3, THINMM_UP);
  const Memory escapes = upload(random_bits(kMatrix));

  heap.largest = 4096;
  EXPECT_EQ(thinmm_experts_update(layer.get(), 3, THINMM_UP, escapes.get(), kHidden, nullptr), THINMM_OUT_OF_MEMORY);
  EXPECT_EQ(matrix_of(layer, 3, THINMM_UP), before);
  heap.largest = SIZE_MAX;
  EXPECT_EQ(thinmm_experts_update(layer.get(), 3, THINMM_UP, escapes.get(), kHidden, nullptr), THINMM_OK);
  EXPECT_EQ(matrix_of(layer, 3, THINMM_UP), random_bits(kMatrix));
  layer.reset();
  EXPECT_THAT(heap.blocks, testing::IsEmpty());
}

TEST_P(Experts, BadWeightsAreRefusedWithTheCause) {
  const auto refused = [](const char* cause, const std::function<void(thinmm_experts_weights&)>& spoil) {
    thinmm_experts_weights weights = zeros();
    spoil(weights);
    thinmm_experts* plan = nullptr;
    expect_refusal(thinmm_experts_prepare(&weights, nullptr, nullptr, &plan), cause);
  };
  refused("experts = 0", [](auto& weights) { weights.experts = 0; });
  refused("hidden = 260 is no multiple of 8", [](auto& weights) { weights.hidden = 260; });
  refused("from 1 to 65536", [](auto& weights) { weights.inner = 65544; });
  refused("activation = 3", [](auto& weights) { weights.activation = 3; });
  refused("do not take: 0x8", [](auto& weights) { weights.flags |= THINMM_Y_F32; });
  refused("struct_size", [](auto& weights) { weights.struct_size = 8; });
}

TEST_P(Experts, ABadCallIsRefusedWithTheCauseAndLeavesYAlone) {
  const Layer layer = make_layer();
  const Batch batch = batch_for(layer);
  const auto refused = [&](const char* cause, const std::function<void(thinmm_experts_call&)>& spoil) {
    thinmm_experts_call call = batch.call;
    spoil(call);
    expect_refusal(thinmm_experts_run(layer.get(), &call, nullptr), cause);
  };
  refused("m = -1", [](auto& call) { call.m = -1; });
  refused("overflows", [](auto& call) { call.m = std::int64_t{1} << 50; });
  refused("top_k = 0", [](auto& call) { call.top_k = 0; });
  refused("ids is null", [](auto& call) { call.ids = nullptr; });
  refused("less than the 264 columns", [](auto& call) { call.ldy = kHidden - 8; });
  refused("ldx = 268 a multiple of 8", [](auto& call) { call.ldx = kHidden + 4; });
  refused("x 16-byte aligned", [](auto& call) { call.x = static_cast<const char*>(call.x) + 8; });
  refused("y overlaps that of x", [](auto& call) { call.x = call.y; });
  refused("that of weights", [](auto& call) { call.weights = static_cast<float*>(call.y); });
  if (GetParam() != THINMM_HOST) refused("too small", [](auto& call) { --call.workspace_bytes; });
  EXPECT_THAT(y_of(batch), testing::Each(kOne));
}

INSTANTIATE_TEST_SUITE_P(Host, Experts, testing::Values(THINMM_HOST));

#if THINMM_WITH_CUDA

INSTANTIATE_TEST_SUITE_P(Gpu, Experts, testing::Values(0));

class FewSms : public Experts {};

// Most of the kernel's CTAs start only once the first have ended.
TEST_P(FewSms, GiveTheWholeCardsBits) {
  const Layer layer = make_layer();
  const Batch whole = batch_for(layer);
  const Batch part = batch_for(layer);
  ASSERT_EQ(thinmm_experts_run(layer.get(), &whole.call, nullptr), THINMM_OK);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  {
    const GreenContext green(8);
    ASSERT_EQ(thinmm_experts_run(layer.get(), &part.call, green.stream()), THINMM_OK) << thinmm_last_error();
    ASSERT_EQ(cudaStreamSynchronize(green.stream()), cudaSuccess);
  }
  EXPECT_THAT(y_of(whole), testing::Not(testing::Contains(kOne)));
  EXPECT_EQ(y_of(part), y_of(whole));
}

INSTANTIATE_TEST_SUITE_P(GpuAlone, FewSms, testing::Values(0));

#endif

}  // namespace
}  // namespace thinmm::test
