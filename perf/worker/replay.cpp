#include "perf/worker/replay.hpp"

#include <utility>

namespace thinmm::perf {

Replay::Replay(harness::Device& device, harness::Stream& stream, Instruments& instruments,
               std::vector<Projection> projections)
    : stream_(&stream), instruments_(&instruments), projections_(std::move(projections)) {
  // Whatever a side sets up on its first call, such as compiling, happens outside the capture.
  if (!device.is_host()) {
    write_x(0);
    enqueue();
    verify(0);
  }
  graph_ = device.capture(stream, [this] { enqueue(); });
}

void Replay::enqueue() {
  for (Projection& projection : projections_) {
    harness::Output output = projection.plan->project(projection.call, stream_->handle());
    projection.watched.y = output.data;
    projection.watched.y_row_stride = output.row_stride;
    projection.watched.y_column_stride = output.col_stride;
    projection.y_owner = std::move(output.owner);
  }
}

void Replay::write_x(std::uint64_t x_seed) {
  for (const Projection& projection : projections_) instruments_->write_x(projection.watched, x_seed++);
}

void Replay::verify(std::uint64_t x_seed) {
  for (const Projection& projection : projections_) instruments_->verify(projection.watched, x_seed++);
}

void Replay::run(std::uint64_t x_seed) {
  write_x(x_seed);
  graph_->launch(*stream_);
  verify(x_seed);
}

double Replay::time_us(std::uint64_t x_seed) {
  write_x(x_seed);
  return instruments_->time_us([&] { graph_->launch(*stream_); }, [&] { verify(x_seed); });
}

double Replay::host_call_us() {
  const Projection& projection = projections_.front();
  void* const stream = stream_->handle();
  const double call_us = host_time_us([&] { projection.plan->project(projection.call, stream); });
  stream_->sync();
  return call_us;
}

}  // namespace thinmm::perf
