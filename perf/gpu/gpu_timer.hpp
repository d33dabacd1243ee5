// Times single graph replays on a GPU, with its caches emptied or not. docs/timing.md gives the method.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "harness/server/device/device.hpp"
#include "perf/sampling/setup.hpp"

namespace thinmm::perf {

class GpuTimer {
 public:
  // Puts work on the timer's stream.
  using Enqueue = std::function<void()>;
  using Graphs = std::span<const std::unique_ptr<harness::Graph>>;

  GpuTimer(harness::Device& device, harness::Stream& stream, const Flush& flush = {});

  // Captures work and replays it once, since a graph's first launch also uploads it.
  std::unique_ptr<harness::Graph> capture(const Enqueue& work);

  // Empties the caches and times work, the replay's fixed cost included. `then` is enqueued right behind the end event.
  // The flush hides about 50 us of the host's time, so work may be an eager call too.
  double cold_us(const Enqueue& work, const Enqueue& then = {});
  double cold_us(harness::Graph& graph);
  // Leaves L2 as it is.
  double warm_us(const Enqueue& work, const Enqueue& then = {});

  // rounds pairs for each copy, in turn and with the order swapped each time; a pair's group is its copy's index.
  // compare_pairs() takes them, given two copies or more.
  std::vector<Pair> sample_pairs(Graphs baseline, Graphs candidate, int rounds);

  // The pairs that replay_cost() takes. Each call adds groups of its own.
  std::vector<Pair> sample_replay_cost(Mode mode = Mode::kCold);

  // Returns lines that a kernel marked as persisting to normal, and takes back any L2 set aside for such lines.
  // Both belong to this process's context and are no setting of the card.
  void reset_persistence() const;

  FlushProbe probe_flush();

  [[nodiscard]] std::size_t flush_bytes() const { return flush_buffer_.bytes(); }
  [[nodiscard]] bool flushes_code() const { return flushes_code_; }

 private:
  using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

  static Event make_event();
  void flush();
  double time_us(const Enqueue& work, const Enqueue& then);
  double measure_tick_us();

  harness::Device* device_;
  harness::Stream* stream_;
  harness::Memory flush_buffer_;
  bool flushes_code_;
  int sms_;
  Event start_ = make_event();
  Event end_ = make_event();
  bool has_persistence_;
  double tick_us_ = 0;
  std::uint64_t samples_ = 0;
  std::int64_t replay_cost_groups_ = 0;
};

// Of the current device.
int device_attribute(cudaDeviceAttr attribute);

}  // namespace thinmm::perf
