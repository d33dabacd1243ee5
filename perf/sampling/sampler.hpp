// What the perf stage asks of whoever holds the clock: the worker process, or a test's synthetic timings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perf/statistics/bootstrap.hpp"

namespace thinmm::perf {

enum class Mode : std::uint8_t { kCold, kWarm, kStep };

// The words of Mode, in its order.
inline std::vector<std::string> mode_names() { return {"cold", "warm", "step"}; }
inline std::string mode_name(Mode mode) { return mode_names().at(static_cast<std::size_t>(mode)); }

// One graph on each side: a layer at m tokens or, in step mode, the whole step.
struct Point {
  std::size_t layer = 0;
  std::int64_t m = 0;
};

// Cycles a load takes from a line that was just read, read and then flushed, and never read.
struct FlushProbe {
  double warm_cycles = 0;
  double flushed_cycles = 0;
  double cold_cycles = 0;

  // The share of lines that outlived the flush.
  [[nodiscard]] double residue() const { return (cold_cycles - flushed_cycles) / (cold_cycles - warm_cycles); }
  [[nodiscard]] bool proves_flush() const { return cold_cycles > 1.2 * warm_cycles && residue() < 0.15; }
};

// Whatever is unknown, as most of it is on the host, is empty or 0.
struct Environment {
  std::string card;
  std::string driver;
  std::string cuda_runtime;
  std::string cublas;
  std::string candidate_version;
  std::string candidate_sha256;
  std::string baseline_sha256;
  std::int64_t l2_bytes = 0;
  std::int64_t flush_bytes = 0;
  bool flushes_code = false;
  FlushProbe flush_probe;
  double peak_bytes_per_us = 0;        // memory clock times bus width
  double flops_per_us = 0;             // measured on a large BF16 product
  double empty_launch_us = 0;          // the host's time to launch an empty kernel
  std::optional<double> weight_error;  // of a candidate that changes the weights
};

// What the card was doing while it was timed.
struct CardActivity {
  bool watched = false;
  std::int64_t min_sm_mhz = 0;
  std::int64_t max_sm_mhz = 0;
  std::int64_t memory_mhz = 0;
  std::vector<std::string> throttle_reasons;
  std::int64_t other_processes = 0;
};

// With several copies, each batch runs on weights allocated anew, and a copy is a group. One copy, which is all that
// a step or the host can afford, stays from batch to batch, and every two rounds are a group.
struct BatchRequest {
  std::vector<Point> points;
  std::int64_t copies = 0;
  std::int64_t rounds = 0;  // even; each gives a pair for every point and copy
  bool scored = false;      // also take the A/A control, the pure read and the time of a host call
};

struct PointSamples {
  std::vector<Pair> pairs;
  std::vector<Pair> control;  // the baseline against a second capture of itself
  std::vector<double> read_us;
  std::vector<double> host_call_us;
  std::int64_t read_bytes = 0;
  std::int64_t throttled_pairs = 0;  // these are not among the pairs
  std::string route;
};

// Why a side's times cannot be believed.
struct Rejection {
  std::string defence;  // "graph", "threads", "outputs", "inputs", "physical floor" or "execution"
  std::string message;
};

struct Batch {
  std::vector<PointSamples> points;
  std::vector<Pair> replay_cost;  // graphs of one and of two empty kernels
  CardActivity activity;          // since the first batch
  std::vector<Rejection> rejections;
  double seconds = 0;
};

struct KernelTime {
  std::string name;
  double time_us = 0;  // all of its calls in one replay
  double share = 0;
  std::int64_t calls = 0;
};

struct GraphProfile {
  std::string layer;
  std::int64_t m = 0;
  std::string side;  // "baseline" or "candidate"
  std::vector<KernelTime> kernels;
};

class Sampler {
 public:
  virtual ~Sampler() = default;
  virtual Environment environment() = 0;
  // After sampling, as a Python side may import modules at any call.
  virtual void complete_hashes(Environment& /*environment*/) {}
  virtual Batch measure(const BatchRequest& request) = 0;
  // A pass of its own, as tracing slows launches.
  virtual std::vector<GraphProfile> profile(const std::vector<Point>& points) = 0;
  // Releases both sides' plans, which may crash or hang like any call.
  virtual void finish() {}
};

}  // namespace thinmm::perf
