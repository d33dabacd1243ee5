// What sampling needs from a device beyond harness::Device. The defaults are the host's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/server/candidate/candidate.hpp"
#include "harness/server/device/device.hpp"
#include "perf/sampling/setup.hpp"
#include "perf/worker/timed_output.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::perf {

class Instruments {
 public:
  virtual ~Instruments() = default;

  virtual void write_x(const WatchedCall& call, std::uint64_t x_seed) { write_x_on_host(call, x_seed); }
  // Adds to the call's tally, and leaves NaN in y.
  virtual void verify(const WatchedCall& call, std::uint64_t x_seed) { verify_on_host(call, x_seed); }
  // `then` follows the work in stream order, with no wait between them.
  virtual double time_us(const std::function<void()>& work, const std::function<void()>& then) {
    const support::Stopwatch watch;
    work();
    const double seconds = watch.seconds();
    if (then) then();
    return 1e6 * seconds;
  }

  // The stock baseline's speed on a large product stands for the card's rate.
  virtual Environment describe(harness::Candidate& /*stock*/) { return {.card = "host"}; }
  virtual std::vector<Pair> sample_replay_cost() { return {}; }
  virtual void reset_persistence() {}
  // What makes a graph unfit to be timed, if anything does.
  virtual std::optional<std::string> inspect(const harness::Graph& /*graph*/) { return std::nullopt; }
  // A graph that only reads the memory, or null.
  virtual std::unique_ptr<harness::Graph> capture_read(const void* /*memory*/, std::size_t /*bytes*/) { return {}; }
  // Whether the card is holding its clocks down. Also keeps activity() up to date.
  virtual bool throttled() { return false; }
  virtual CardActivity activity() { return {}; }
  [[nodiscard]] virtual bool memory_is_plentiful() const { return false; }
  // The kernels of the graph that each call of replay launches once.
  virtual std::vector<KernelTime> trace(const std::function<void()>& /*replay*/) { return {}; }
};

// The median wall time of a few calls in a row.
inline double host_time_us(const std::function<void()>& call) {
  return median_of(63, [&] { return Instruments().time_us(call, {}); });
}

std::unique_ptr<Instruments> make_gpu_instruments(harness::Device& device, harness::Stream& stream, Mode mode,
                                                  const Flush& flush);

}  // namespace thinmm::perf
