// The graphs of one batch: for each point and copy of the weights, both sides on the same x and the same y.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perf/worker/replay.hpp"
#include "perf/worker/tuned_routes.hpp"
#include "perf/worker/weight_copies.hpp"

namespace thinmm::perf {

// What a run's batches share.
struct Bench {
  harness::Context* context = nullptr;
  Setup setup;
  std::unique_ptr<harness::Stream> stream;
  std::unique_ptr<Instruments> instruments;
  std::vector<Original> originals;
  std::unique_ptr<TunedRoutes> tuned;  // null unless that is the baseline

  [[nodiscard]] harness::Device& device() const { return context->device(); }
  // "pooler", or "step".
  [[nodiscard]] std::string layer_name(const Point& point) const;
};

struct Contest {
  std::unique_ptr<Replay> candidate;
  std::unique_ptr<Replay> baseline;
  std::unique_ptr<Replay> control;       // the baseline again; null unless the batch is scored
  std::unique_ptr<harness::Graph> read;  // may be null

  [[nodiscard]] Replay& of(Side side) const { return side == kCandidate ? *candidate : *baseline; }
};

class PointGraphs {
 public:
  PointGraphs(const Bench& bench, const WeightCopies& copies, const BatchRequest& request);

  // One for each copy.
  [[nodiscard]] const std::vector<Contest>& contests(std::size_t point) const { return contests_.at(point); }
  // The least that the candidate must read: its packed copy if it tells of one, otherwise the weights as given. Of
  // experts, those that get a token.
  [[nodiscard]] std::size_t read_bytes(const Point& point) const;
  // Empty unless the candidate is libthinmm.
  [[nodiscard]] std::string route(const Point& point) const;

  [[nodiscard]] bool any_unfit() const { return !graph_rejections_.empty(); }
  // Of the graphs themselves, and of all outputs so far.
  [[nodiscard]] std::vector<Rejection> find_rejections() const;

 private:
  struct Buffers {
    harness::Memory x;
    harness::Memory y;
    harness::Memory side;  // empty for a projection
  };
  // By Side, then by Dtype.
  using PointTallies = std::array<std::array<Tally, 2>, 2>;

  [[nodiscard]] harness::Memory allocate_scratch(Side side) const;
  [[nodiscard]] reference::CallArguments call_of(std::size_t set, std::size_t slot, std::int64_t m, Side side) const;
  std::unique_ptr<Replay> capture(std::size_t point, std::size_t set, Side side);
  [[nodiscard]] Rejection blame(std::size_t point, Side side, Rejection rejection) const;

  const Bench* bench_;
  const WeightCopies* copies_;
  std::vector<Point> points_;
  std::vector<std::vector<Buffers>> buffers_;  // laid out as the copies are
  std::array<harness::Memory, 2> scratches_;   // by Side
  harness::Memory tallies_;
  std::vector<std::vector<Contest>> contests_;
  std::vector<Rejection> graph_rejections_;
};

}  // namespace thinmm::perf
