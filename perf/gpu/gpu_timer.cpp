#include "perf/gpu/gpu_timer.hpp"

#include <algorithm>
#include <array>

#include "harness/server/device/cuda_check.hpp"
#include "perf/gpu/timer_kernels.hpp"
#include "perf/statistics/pairing.hpp"
#include "support/hash.hpp"

namespace thinmm::perf {
namespace {

using harness::cuda_check;
using harness::cuda_stream;

// About 50 us: long enough for the host to enqueue a sample before the card gets to it.
constexpr std::int64_t kLeadCycles = 100'000;

std::size_t default_flush_bytes() {
  return std::max(std::size_t{256} << 20U, 4 * static_cast<std::size_t>(device_attribute(cudaDevAttrL2CacheSize)));
}

}  // namespace

int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  cuda_check(cudaGetDevice(&device), "asking for the current device");
  cuda_check(cudaDeviceGetAttribute(&value, attribute, device), "reading an attribute of the card");
  return value;
}

GpuTimer::GpuTimer(harness::Device& device, harness::Stream& stream, const Flush& flush)
    : device_(&device),
      stream_(&stream),
      flush_buffer_(device.allocate(flush.bytes == 0 ? default_flush_bytes() : flush.bytes)),
      flushes_code_(flush.code),
      sms_(device_attribute(cudaDevAttrMultiProcessorCount)),
      has_persistence_(device_attribute(cudaDevAttrMaxPersistingL2CacheSize) > 0) {
  device.fill(flush_buffer_.data(), 0x5A3C, flush_buffer_.bytes(), stream);
  tick_us_ = measure_tick_us();
}

GpuTimer::Event GpuTimer::make_event() {
  cudaEvent_t event = nullptr;
  cuda_check(cudaEventCreate(&event), "creating an event");
  return {event, cudaEventDestroy};
}

std::unique_ptr<harness::Graph> GpuTimer::capture(const Enqueue& work) {
  std::unique_ptr<harness::Graph> graph = device_->capture(*stream_, work);
  graph->launch(*stream_);
  return graph;
}

void GpuTimer::flush() {
  if (flushes_code_) launch_code_flush(sms_, cuda_stream(*stream_));
  // A small flush would not cover the host's time.
  if (flush_bytes() < (std::size_t{128} << 20U)) launch_spin(kLeadCycles, cuda_stream(*stream_));
  launch_read(flush_buffer_.data(), flush_bytes(), cuda_stream(*stream_));
}

double GpuTimer::time_us(const Enqueue& work, const Enqueue& then) {
  cuda_check(cudaEventRecord(start_.get(), cuda_stream(*stream_)), "recording a start event");
  work();
  cuda_check(cudaEventRecord(end_.get(), cuda_stream(*stream_)), "recording an end event");
  if (then) then();
  // Samples queued in bulk drift by a microsecond, so each is waited for.
  cuda_check(cudaEventSynchronize(end_.get()), "running a timed replay");
  float milliseconds = 0;
  cuda_check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "reading a replay's time");
  // A tick is 1% of a short kernel. Spreading readings over their tick lets a median fall between two ticks.
  return (1000.0 * milliseconds) + (tick_us_ * (support::unit_interval(support::hash(0, ++samples_)) - 0.5));
}

double GpuTimer::cold_us(const Enqueue& work, const Enqueue& then) {
  flush();
  return time_us(work, then);
}

double GpuTimer::cold_us(harness::Graph& graph) {
  return cold_us([&] { graph.launch(*stream_); });
}

double GpuTimer::warm_us(const Enqueue& work, const Enqueue& then) {
  launch_spin(kLeadCycles, cuda_stream(*stream_));
  return time_us(work, then);
}

// The smallest step between the readings of kernels whose lengths are a few nanoseconds apart.
double GpuTimer::measure_tick_us() {
  constexpr double kLongestTickUs = 1.024;
  constexpr double kRoundingUs = 0.002;
  std::array<double, 48> readings{};
  std::int64_t cycles = 0;
  for (double& reading : readings) reading = warm_us([&] { launch_spin(cycles += 16, cuda_stream(*stream_)); });
  std::sort(readings.begin(), readings.end());
  double tick = kLongestTickUs;
  for (std::size_t i = 1; i < readings.size(); ++i) {
    const double step = readings.at(i) - readings.at(i - 1);
    if (step > kRoundingUs) tick = std::min(tick, step);
  }
  return tick;
}

std::vector<Pair> GpuTimer::sample_pairs(Graphs baseline, Graphs candidate, int rounds) {
  std::vector<Pair> pairs;
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t copy = 0; copy < baseline.size(); ++copy) {
      const auto group = static_cast<std::int64_t>(copy);
      pairs.push_back(
          take_pair(group, round, [&] { return cold_us(*baseline[copy]); }, [&] { return cold_us(*candidate[copy]); }));
    }
  }
  return pairs;
}

std::vector<Pair> GpuTimer::sample_replay_cost(Mode mode) {
  // Graphs differ more than the replays of one graph do.
  constexpr int kGroups = 16;
  constexpr int kRounds = 4;
  const auto time = [&](harness::Graph& graph) {
    return mode == Mode::kWarm ? warm_us([&] { graph.launch(*stream_); }) : cold_us(graph);
  };
  std::vector<Pair> pairs;
  for (int i = 0; i < kGroups; ++i) {
    const auto one = capture([&] { launch_empty(cuda_stream(*stream_)); });
    const auto two = capture([&] {
      launch_empty(cuda_stream(*stream_));
      launch_empty(cuda_stream(*stream_));
    });
    for (int round = 0; round < kRounds; ++round) {
      pairs.push_back(take_pair(replay_cost_groups_, round, [&] { return time(*one); }, [&] { return time(*two); }));
    }
    ++replay_cost_groups_;
  }
  return pairs;
}

void GpuTimer::reset_persistence() const {
  if (!has_persistence_) return;
  cuda_check(cudaCtxResetPersistingL2Cache(), "resetting persisting L2 lines");
  std::size_t set_aside = 0;
  cuda_check(cudaDeviceGetLimit(&set_aside, cudaLimitPersistingL2CacheSize), "reading the L2 carve-out");
  if (set_aside > 0) cuda_check(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 0), "clearing the L2 carve-out");
}

// By latency, not bandwidth: on Hopper L2 is hardly faster than memory, but answers in less than half the time.
FlushProbe GpuTimer::probe_flush() {
  constexpr std::size_t kTrials = 7;
  const harness::Memory lines = device_->allocate(kChaseLoads * kChaseStrideBytes);
  const harness::Memory result = device_->allocate(sizeof(float));
  const auto chase = [&](std::size_t lane) {
    float cycles = 0;
    launch_chase(lines.data(), lane, reinterpret_cast<float*>(result.data()), cuda_stream(*stream_));
    device_->copy(&cycles, result.data(), sizeof cycles, *stream_);
    stream_->sync();
    return cycles;
  };

  std::vector<double> warm;
  std::vector<double> flushed;
  std::vector<double> cold;
  for (std::size_t lane = 0; lane < kTrials; ++lane) {
    flush();
    cold.push_back(chase(lane));
    warm.push_back(chase(lane));
    flush();
    flushed.push_back(chase(lane));
  }
  return {.warm_cycles = median(warm), .flushed_cycles = median(flushed), .cold_cycles = median(cold)};
}

}  // namespace thinmm::perf
