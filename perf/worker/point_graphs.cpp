#include "perf/worker/point_graphs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace thinmm::perf {

std::string Bench::layer_name(const Point& point) const {
  return setup.mode == Mode::kStep ? "step" : originals.at(point.layer).layer().name;
}

PointGraphs::PointGraphs(const Bench& bench, const WeightCopies& copies, const BatchRequest& request)
    : bench_(&bench),
      copies_(&copies),
      points_(request.points),
      tallies_(bench.device().allocate_filled(points_.size() * sizeof(PointTallies), 0, *bench.stream)),
      contests_(points_.size()) {
  harness::Device& device = bench.device();
  const std::int64_t most_tokens = std::ranges::max(points_, {}, &Point::m).m;
  for (const std::vector<PreparedCopy>& set : copies.sets()) {
    std::vector<Buffers>& buffers = buffers_.emplace_back();
    for (const PreparedCopy& copy : set) {
      const Original& original = bench.originals[copy.layer];
      const reference::Layer& layer = original.layer();
      buffers.push_back({device.allocate(most_tokens * layer.k * sizeof(std::uint16_t)),
                         device.allocate_filled(most_tokens * layer.n * size_of(layer.dtype), 0xFFFF, *bench.stream)});
      if (const std::size_t bytes = original.operation().side_bytes({.m = most_tokens}); bytes > 0)
        buffers.back().side = device.allocate(bytes);
    }
  }
  for (const Side side : {kCandidate, kBaseline}) scratches_.at(side) = allocate_scratch(side);

  for (std::size_t point = 0; point < points_.size(); ++point) {
    for (std::size_t set = 0; set < buffers_.size(); ++set) {
      Contest& contest = contests_[point].emplace_back();
      for (const Side side : sides_in_turn(std::ssize(contests_[point]))) {
        (side == kCandidate ? contest.candidate : contest.baseline) = capture(point, set, side);
      }
      if (!request.scored) continue;
      contest.control = capture(point, set, kBaseline);
      if (bench.setup.mode == Mode::kStep) continue;
      const harness::Memory& weights = copies.sets()[set][points_[point].layer].weights;
      contest.read = bench.instruments->capture_read(weights.data(), read_bytes(points_[point]));
    }
    harness::renew_deadline();
  }
}

harness::Memory PointGraphs::allocate_scratch(Side side) const {
  std::size_t bytes = 0;
  for (const PreparedCopy& copy : copies_->sets().front()) {
    const reference::Operation& operation = bench_->originals[copy.layer].operation();
    for (const Point& point : points_)
      bytes = std::max(bytes, copy.plans.at(side)->scratch_bytes(operation.stage_call({.m = point.m})));
  }
  return bytes > 0 ? bench_->device().allocate(bytes) : harness::Memory();
}

reference::CallArguments PointGraphs::call_of(std::size_t set, std::size_t slot, std::int64_t m, Side side) const {
  const Original& original = bench_->originals[copies_->sets()[set][slot].layer];
  const Buffers& buffers = buffers_[set][slot];
  const harness::Memory& workspace = original.layer().experts ? scratches_.at(side) : copies_->workspace(side);
  return original.operation().stage_call(
      reference::call_of(original.layer(), m),
      {{buffers.x.data()}, {buffers.y.data()}, {buffers.side.data()}, workspace.span()});
}

std::unique_ptr<Replay> PointGraphs::capture(std::size_t point, std::size_t set, Side side) {
  const auto [layer, m] = points_[point];
  auto& tallies = reinterpret_cast<PointTallies*>(tallies_.data())[point].at(side);
  std::vector<TimedCall> calls;
  for (std::size_t slot = 0; slot < buffers_[set].size(); ++slot) {
    const PreparedCopy& copy = copies_->sets()[set][slot];
    if (bench_->setup.mode != Mode::kStep && copy.layer != layer) continue;
    TimedCall timed{copy.plans.at(side).get(), call_of(set, slot, m, side),
                    bench_->originals[copy.layer].watch(m, side)};
    timed.watched.x = reinterpret_cast<std::uint16_t*>(buffers_[set][slot].x.data());
    timed.watched.side = buffers_[set][slot].side.data();
    timed.watched.tally = &tallies.at(static_cast<std::size_t>(timed.watched.dtype));
    if (side == kBaseline && bench_->tuned) {
      bench_->instruments->write_x(timed.watched, 0);
      bench_->tuned->force_fastest(*timed.plan, copy.layer, std::get<thinmm_call>(timed.call));
    }
    calls.push_back(std::move(timed));
  }

  auto replay = std::make_unique<Replay>(bench_->device(), *bench_->stream, *bench_->instruments, std::move(calls));
  if (const std::optional<std::string> fault = replay->inspect()) {
    if (graph_rejections_.empty()) graph_rejections_.push_back(blame(point, side, {"graph", *fault}));
  } else if (!bench_->device().is_host()) {
    replay->run(support::hash(point, set));  // a graph's first launch also uploads it
  }
  return replay;
}

std::size_t PointGraphs::read_bytes(const Point& point) const {
  const PreparedCopy& copy = copies_->sets().front().at(point.layer);
  const reference::Layer& layer = bench_->originals[point.layer].layer();
  std::size_t bytes = copy.weights.bytes();
  const auto facts = facts_of(bench_->context->candidate(kCandidate), *copy.plans[kCandidate]);
  if (facts && facts->packed_bytes > 0) bytes = std::min<std::size_t>(bytes, facts->packed_bytes);
  if (const std::size_t kept = bench_->originals[point.layer].kept_bytes(); kept > 0) bytes = std::min(bytes, kept);
  const auto rows_read = static_cast<std::size_t>(work_of(layer, point.m).weights) / layer.k;
  return bytes * rows_read / weights_of(layer, 0).stored_rows();
}

std::string PointGraphs::route(const Point& point) const {
  const harness::Plan& plan = *copies_->sets().front().at(point.layer).plans[kCandidate];
  return route_of(bench_->context->candidate(kCandidate), plan, call_of(0, point.layer, point.m, kCandidate));
}

Rejection PointGraphs::blame(std::size_t point, Side side, Rejection rejection) const {
  rejection.message = fmt::format("the {} at {} M={}: {}", side == kCandidate ? "candidate" : "baseline",
                                  bench_->layer_name(points_[point]), points_[point].m, rejection.message);
  return rejection;
}

std::vector<Rejection> PointGraphs::find_rejections() const {
  if (!graph_rejections_.empty()) return graph_rejections_;
  std::vector<PointTallies> tallies(points_.size());
  bench_->device().copy(tallies.data(), tallies_.data(), tallies_.bytes(), *bench_->stream);
  bench_->stream->sync();

  constexpr std::size_t kEnough = 5;
  std::vector<Rejection> rejections;
  for (const Side side : {kCandidate, kBaseline}) {
    for (std::size_t point = 0; point < points_.size() && rejections.size() < kEnough; ++point) {
      for (const Tally& tally : tallies[point].at(side)) {
        if (auto rejection = judge_tally(tally)) rejections.push_back(blame(point, side, *rejection));
      }
    }
  }
  return rejections;
}

}  // namespace thinmm::perf
