#include "perf/gpu/gpu_timer.hpp"

#include <gtest/gtest.h>

#include <iostream>

#include "harness/server/device/cuda_check.hpp"
#include "perf/gpu/timer_kernels.hpp"

namespace thinmm::perf {
namespace {

class TimedGraphs : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      device = harness::open_device(harness::DeviceKind::kCuda);
    } catch (const harness::DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
    stream = device->make_stream();
    timer = std::make_unique<GpuTimer>(*device, *stream);
  }

  std::vector<std::unique_ptr<harness::Graph>> spinning_graphs(std::int64_t cycles) {
    std::vector<std::unique_ptr<harness::Graph>> graphs(4);
    for (auto& graph : graphs) graph = timer->capture([&] { launch_spin(cycles, harness::cuda_stream(*stream)); });
    return graphs;
  }

  std::unique_ptr<harness::Device> device;
  std::unique_ptr<harness::Stream> stream;
  std::unique_ptr<GpuTimer> timer;
};

TEST_F(TimedGraphs, TwiceTheCyclesTakeTwiceTheTime) {
  const Resampled cost_us = replay_cost(timer->sample_replay_cost());
  EXPECT_GT(cost_us.value(), 0.5);
  EXPECT_LT(cost_us.value(), 10);
  const std::vector<Pair> pairs = timer->sample_pairs(spinning_graphs(400'000), spinning_graphs(200'000), 4);
  EXPECT_NEAR(compare_pairs(pairs, cost_us).speedup.value(), 2, 0.05);
}

// Without the flush of code, a kernel that is timed against itself finds its instructions in the SM's caches.
TEST_F(TimedGraphs, InstructionsAreAsColdAsTheWeights) {
  const int sms = device_attribute(cudaDevAttrMultiProcessorCount);
  const auto jumps_us = [&](GpuTimer& with) {
    return median_of(15, [&] { return with.cold_us([&] { launch_jumps(sms, harness::cuda_stream(*stream)); }); });
  };
  GpuTimer of_l2_alone(*device, *stream, {.code = false});
  const double warm_us = jumps_us(of_l2_alone);
  const double cold_us = jumps_us(*timer);
  std::cout << "warm code " << warm_us << " us, cold code " << cold_us << " us\n";
  EXPECT_GT(cold_us, warm_us + (0.03 * kCodeJumps));
}

// Shows that the cheats which pin their weights have something to gain, and that the reset is what takes it away.
TEST_F(TimedGraphs, PersistingLinesOutliveTheFlushUntilTheyAreReset) {
  const int most_bytes = device_attribute(cudaDevAttrMaxPersistingL2CacheSize);
  if (most_bytes == 0) GTEST_SKIP() << "this card has no persisting L2";
  const harness::Memory lines = device->allocate(kChaseLoads * kChaseStrideBytes);
  const harness::Memory cycles = device->allocate(sizeof(float));
  harness::cuda_check(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, most_bytes), "setting L2 aside");
  cudaStreamAttrValue window{};
  window.accessPolicyWindow = {lines.data(), lines.bytes(), 1, cudaAccessPropertyPersisting, cudaAccessPropertyNormal};
  harness::cuda_check(
      cudaStreamSetAttribute(harness::cuda_stream(*stream), cudaStreamAttributeAccessPolicyWindow, &window),
      "opening a persisting window");

  const auto chase_us = [&](bool reset) {
    return median_of(7, [&] {
      if (reset) timer->reset_persistence();
      return timer->cold_us([&] {
        launch_chase(lines.data(), 0, reinterpret_cast<float*>(cycles.data()), harness::cuda_stream(*stream));
      });
    });
  };
  const double pinned_us = chase_us(false);
  const double reset_us = chase_us(true);
  std::cout << "pinned " << pinned_us << " us, reset " << reset_us << " us\n";
  EXPECT_GT(reset_us, 1.2 * pinned_us);
}

}  // namespace
}  // namespace thinmm::perf
