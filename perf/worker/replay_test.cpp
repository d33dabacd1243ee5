#include "perf/worker/replay.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "reference/operation.hpp"

namespace thinmm::perf {
namespace {

// Stands for a kernel that trusts its ids, as vLLM's does.
struct IdReader final : harness::Plan {
  harness::Output project(const reference::CallArguments& arguments, void* /*stream*/) override {
    const auto& call = std::get<thinmm_experts_call>(arguments);
    ids.assign(call.ids, call.ids + (call.m * call.top_k));
    return {};
  }

  std::vector<std::int32_t> ids;
};

TEST(Replay, TimesAHostCallOnItsOwnRoutingAfterALargerLoadUsedTheBuffer) {
  constexpr std::int64_t kHidden = 8;
  constexpr std::int64_t kLargeLoad = 100;
  const reference::Experts layer{.count = 6, .top_k = 3};
  const auto operation = reference::operation_of({.n = kHidden, .k = kHidden, .experts = layer});
  std::vector<std::uint16_t> x(kLargeLoad * kHidden);
  std::vector<float> routing(operation->side_bytes({.m = kLargeLoad}) / sizeof(float));
  const auto watched = [&](std::int64_t m) {
    return WatchedCall{.x = x.data(), .m = m, .k = kHidden, .side = routing.data(), .experts = layer};
  };
  const auto device = harness::open_device(harness::DeviceKind::kHost);
  const auto stream = device->make_stream();
  Instruments instruments;
  IdReader plan;
  const thinmm_experts_call call{.m = 1, .ids = &watched(1).id(0), .top_k = layer.top_k};
  Replay replay(*device, *stream, instruments, {{&plan, call, watched(1)}});

  instruments.write_x(watched(kLargeLoad), 0);
  replay.host_call_us();
  ASSERT_EQ(plan.ids.size(), 3U);
  EXPECT_TRUE(std::ranges::all_of(plan.ids, [&](std::int32_t id) { return id >= 0 && id < layer.count; }));
}

}  // namespace
}  // namespace thinmm::perf
