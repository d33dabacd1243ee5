// The workload's weights on the device: one original that no kernel sees, and copies prepared by both sides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "harness/server/serve.hpp"
#include "perf/sampling/setup.hpp"
#include "perf/worker/timed_output.hpp"

namespace thinmm::perf {

class Original {
 public:
  Original(harness::Context& context, harness::Stream& stream, const reference::Layer& layer, const Setup& setup);

  [[nodiscard]] const reference::Layer& layer() const { return layer_; }
  [[nodiscard]] const reference::Operation& operation() const { return *operation_; }
  [[nodiscard]] const harness::Memory& weights() const { return weights_; }
  // A call of m tokens, with all but its buffers filled in.
  [[nodiscard]] WatchedCall watch(std::int64_t m, Side side) const;
  // What the candidate holds in place of weights that it changes; else 0.
  [[nodiscard]] std::size_t kept_bytes() const { return kept_bytes_; }

 private:
  struct DeviceSketch {
    harness::Memory entries;
    double gain = 0;
  };

  using Sketches = std::map<std::int64_t, DeviceSketch>;  // by the rows of W in use

  [[nodiscard]] Sketches sketches_of(const reference::Matrix& values, harness::Device& device,
                                     harness::Stream& stream) const;

  reference::Layer layer_;
  std::unique_ptr<const reference::Operation> operation_;
  std::uint64_t sign_seed_;
  harness::Memory weights_;
  std::size_t kept_bytes_ = 0;
  std::array<Sketches, 2> sketches_;  // by Side
};

struct PreparedCopy {
  std::size_t layer = 0;
  harness::Memory weights;
  std::array<std::unique_ptr<harness::Plan>, 2> plans;  // by Side
};

class WeightCopies {
 public:
  // In step mode a set holds every matrix of a decode step, in order; otherwise one of each layer.
  WeightCopies(harness::Context& context, harness::Stream& stream, const std::vector<Original>& originals,
               const Setup& setup, std::int64_t sets);

  [[nodiscard]] const std::vector<std::vector<PreparedCopy>>& sets() const { return sets_; }
  [[nodiscard]] const harness::Memory& workspace(Side side) const { return workspaces_.at(side); }
  // The layer of a copy that no longer equals its original.
  [[nodiscard]] std::optional<std::size_t> find_changed_layer() const;

 private:
  std::vector<PreparedCopy> prepare_every_layer();
  std::vector<PreparedCopy> prepare_step();

  harness::Context* context_;
  harness::Stream* stream_;
  const std::vector<Original>* originals_;
  std::array<std::uint32_t, 2> flags_;  // by Side
  std::int64_t preparations_ = 0;
  std::vector<std::vector<PreparedCopy>> sets_;
  std::array<harness::Memory, 2> workspaces_;
};

}  // namespace thinmm::perf
