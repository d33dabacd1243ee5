// One side's graph at one point on one copy of the weights, and the checks around each of its launches.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perf/worker/instruments.hpp"

namespace thinmm::perf {

struct TimedCall {
  harness::Plan* plan = nullptr;
  reference::CallArguments call{};
  WatchedCall watched;            // its y is set from what the plan returns
  std::shared_ptr<void> y_owner;  // if the plan allocated y
};

class Replay {
 public:
  Replay(harness::Device& device, harness::Stream& stream, Instruments& instruments, std::vector<TimedCall> calls);
  // The graph refers to this object.
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  [[nodiscard]] std::optional<std::string> inspect() const { return instruments_->inspect(*graph_); }

  // Both write the x of x_seed first, and verify y straight after the graph.
  void run(std::uint64_t x_seed);
  double time_us(std::uint64_t x_seed);

  // The host's time for one call outside a graph.
  double host_call_us();

 private:
  void enqueue();
  void write_x(std::uint64_t x_seed);
  void verify(std::uint64_t x_seed);

  harness::Stream* stream_;
  Instruments* instruments_;
  std::vector<TimedCall> calls_;
  std::unique_ptr<harness::Graph> graph_;
};

}  // namespace thinmm::perf
