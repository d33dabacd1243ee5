#include <fmt/core.h>
#include <library_types.h>

#include "harness/server/device/cuda_check.hpp"
#include "perf/gpu/card_monitor.hpp"
#include "perf/gpu/gpu_timer.hpp"
#include "perf/gpu/graph_nodes.hpp"
#include "perf/gpu/kernel_trace.hpp"
#include "perf/gpu/timer_kernels.hpp"
#include "perf/worker/instruments.hpp"

namespace thinmm::perf {
namespace {

using harness::cuda_check;

std::string cuda_runtime_version() {
  int version = 0;
  cuda_check(cudaRuntimeGetVersion(&version), "asking for the runtime's version");
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

// Of the copy that stock was linked to.
std::string cublas_version(const harness::Candidate& stock) {
  const auto property = reinterpret_cast<int (*)(libraryPropertyType, int*)>(stock.symbol("cublasGetProperty"));
  if (property == nullptr) return {};
  const auto part = [&](libraryPropertyType type) {
    int value = 0;
    property(type, &value);
    return value;
  };
  return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL));
}

// Two transfers a cycle; the clock is in kHz and the width in bits.
double peak_bytes_per_us() {
  return 2.0 * device_attribute(cudaDevAttrMemoryClockRate) / 1000 * device_attribute(cudaDevAttrGlobalMemoryBusWidth) /
         8;
}

class GpuInstruments final : public Instruments {
 public:
  GpuInstruments(harness::Device& device, harness::Stream& stream, Mode mode, const Flush& flush)
      : device_(&device), stream_(&stream), mode_(mode), timer_(device, stream, flush) {}

  void write_x(const WatchedCall& call, std::uint64_t x_seed) override {
    write_x_on_gpu(call, x_seed, stream_->handle());
  }
  void verify(const WatchedCall& call, std::uint64_t x_seed) override {
    verify_on_gpu(call, x_seed, stream_->handle());
  }

  double time_us(const std::function<void()>& work, const std::function<void()>& then) override {
    return mode_ == Mode::kWarm ? timer_.warm_us(work, then) : timer_.cold_us(work, then);
  }

  Environment describe(harness::Candidate& stock) override {
    timer_.reset_persistence();
    return {.card = device_->name(),
            .driver = monitor_.driver_version(),
            .cuda_runtime = cuda_runtime_version(),
            .cublas = cublas_version(stock),
            .l2_bytes = device_attribute(cudaDevAttrL2CacheSize),
            .flush_bytes = static_cast<std::int64_t>(timer_.flush_bytes()),
            .flushes_code = timer_.flushes_code(),
            .flush_probe = timer_.probe_flush(),
            .peak_bytes_per_us = peak_bytes_per_us(),
            .flops_per_us = measure_flops_per_us(stock),
            .empty_launch_us = host_time_us([&] { launch_empty(harness::cuda_stream(*stream_)); })};
  }

  std::vector<Pair> sample_replay_cost() override { return timer_.sample_replay_cost(mode_); }
  void reset_persistence() override { timer_.reset_persistence(); }

  std::optional<std::string> inspect(const harness::Graph& graph) override { return why_unfit(graph); }

  std::unique_ptr<harness::Graph> capture_read(const void* memory, std::size_t bytes) override {
    return timer_.capture([&] { launch_read(memory, bytes, harness::cuda_stream(*stream_)); });
  }

  bool throttled() override { return monitor_.throttled(); }
  CardActivity activity() override { return monitor_.activity(); }

  [[nodiscard]] bool memory_is_plentiful() const override {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the card's free memory");
    return free_bytes > total_bytes / 4 * 3;
  }

  std::vector<KernelTime> trace(const std::function<void()>& replay) override { return trace_kernels(replay); }

 private:
  // On random data: zeros draw less power and run faster.
  double measure_flops_per_us(harness::Candidate& stock) {
    constexpr std::int64_t kSize = 4096;
    constexpr std::size_t kBytes = kSize * kSize * sizeof(std::uint16_t);
    const harness::Memory weights = device_->allocate(kBytes);
    const harness::Memory x = device_->allocate(kBytes);
    const harness::Memory y = device_->allocate(kBytes);
    write_x({.x = reinterpret_cast<std::uint16_t*>(weights.data()), .m = kSize, .k = kSize}, 0);
    write_x({.x = reinterpret_cast<std::uint16_t*>(x.data()), .m = kSize, .k = kSize}, 4);
    const auto operation = reference::operation_of({.n = kSize, .k = kSize});
    const auto plans = stock.prepare({{.weights = operation->stage_plan({weights.data()})}}, stream_->handle());
    const harness::Memory workspace = device_->allocate(plans[0]->workspace_bytes());
    const auto call = operation->stage_call({.m = kSize}, {{x.data()}, {y.data()}, {}, workspace.span()});
    const auto project = [&] { plans[0]->project(call, stream_->handle()); };
    return 2.0 * kSize * kSize * kSize / median_of(7, [&] { return timer_.warm_us(project); });
  }

  harness::Device* device_;
  harness::Stream* stream_;
  Mode mode_;
  GpuTimer timer_;
  CardMonitor monitor_;
};

}  // namespace

std::unique_ptr<Instruments> make_gpu_instruments(harness::Device& device, harness::Stream& stream, Mode mode,
                                                  const Flush& flush) {
  return std::make_unique<GpuInstruments>(device, stream, mode, flush);
}

}  // namespace thinmm::perf
