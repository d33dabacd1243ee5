// The floor for part of a card, which the perf stage does not time.
#include "support/testing/green_context.hpp"

#include <iostream>

#include "harness/client/candidate_file.hpp"
#include "harness/server/candidate/candidate.hpp"
#include "harness/server/device/cuda_check.hpp"
#include "perf/gpu/gpu_timer.hpp"
#include "perf/worker/timed_output.hpp"

namespace thinmm::perf {
namespace {

// One candidate's plan for a matrix, with graphs of its calls.
class Contender {
 public:
  Contender(const std::string& file, harness::Device& device, harness::Stream& stream,
            const reference::PlanArguments& weights)
      : stream_(&stream),
        candidate_(harness::load_shared_library(harness::library_path(file))),
        plan_(std::move(candidate_->prepare({{.weights = weights}}, stream.handle()).front())),
        workspace_(device.allocate(plan_->workspace_bytes())) {}

  std::vector<std::unique_ptr<harness::Graph>> graphs_of(thinmm_call call, GpuTimer& timer) {
    call.workspace = workspace_.data();
    call.workspace_bytes = workspace_.bytes();
    const auto project = [&] { plan_->project(call, stream_->handle()); };
    project();
    std::vector<std::unique_ptr<harness::Graph>> graphs(6);
    for (auto& graph : graphs) graph = timer.capture(project);
    return graphs;
  }

 private:
  harness::Stream* stream_;
  std::unique_ptr<harness::Candidate> candidate_;
  std::unique_ptr<harness::Plan> plan_;
  harness::Memory workspace_;
};

void expect_to_keep_up(harness::Device& device, harness::Stream& stream, std::int64_t n, std::int64_t k) {
  constexpr std::int64_t kMostTokens = 32;
  const auto operation = reference::operation_of({.n = n, .k = k, .seed = 1});
  const reference::Matrix values = operation->weights();
  const harness::Memory w = device.allocate_copy(values.data(), values.bytes(), stream);
  const harness::Memory x = device.allocate(kMostTokens * k * 2);
  const harness::Memory y = device.allocate(kMostTokens * n * 2);
  write_x_on_gpu({.x = reinterpret_cast<std::uint16_t*>(x.data()), .m = kMostTokens, .k = k}, 0, stream.handle());
  Contender stock("libthinmm_stock.so", device, stream, operation->stage_plan({w.data()}));
  Contender ours("libthinmm.so", device, stream, operation->stage_plan({w.data()}, THINMM_COMPACT));

  GpuTimer timer(device, stream);
  const Resampled cost_us = replay_cost(timer.sample_replay_cost());
  for (const std::int64_t m : {1, 8, 16, 32}) {
    const thinmm_call call = std::get<thinmm_call>(operation->stage_call({.m = m}, {{x.data()}, {y.data()}}));
    const std::vector<Pair> pairs = timer.sample_pairs(stock.graphs_of(call, timer), ours.graphs_of(call, timer), 6);
    const Estimate speedup = compare_pairs(pairs, cost_us).speedup.estimate();
    std::cout << n << 'x' << k << " at M = " << m << ": " << speedup.value << " times as fast as stock\n";
    EXPECT_GE(speedup.low, 1) << n << 'x' << k << " at M = " << m;
  }
}

TEST(TimedGreenContext, LargeMatricesAreNoSlowerThanStockOn64Sms) {
  std::unique_ptr<harness::Device> device;
  try {
    device = harness::open_device(harness::DeviceKind::kCuda);
  } catch (const harness::DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  if (device->capability() != 90) GTEST_SKIP() << "only Hopper has kernels for the packed format";
  const test::GreenContext part(64);
  const std::unique_ptr<harness::Stream> stream = device->make_stream();
  ASSERT_TRUE(part.owns(harness::cuda_stream(*stream)));
  expect_to_keep_up(*device, *stream, 8192, 4096);
  expect_to_keep_up(*device, *stream, 4096, 14336);
}

}  // namespace
}  // namespace thinmm::perf
