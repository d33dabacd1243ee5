#include "perf/worker/replay.hpp"

#include <utility>

namespace thinmm::perf {

Replay::Replay(harness::Device& device, harness::Stream& stream, Instruments& instruments, std::vector<TimedCall> calls)
    : stream_(&stream), instruments_(&instruments), calls_(std::move(calls)) {
  // Whatever a side sets up on its first call, such as compiling, happens outside the capture.
  if (!device.is_host()) {
    write_x(0);
    enqueue();
    verify(0);
  }
  graph_ = device.capture(stream, [this] { enqueue(); });
}

void Replay::enqueue() {
  for (TimedCall& timed : calls_) {
    harness::Output output = timed.plan->project(timed.call, stream_->handle());
    timed.watched.y = output.data;
    timed.watched.y_row_stride = output.row_stride;
    timed.watched.y_column_stride = output.col_stride;
    timed.y_owner = std::move(output.owner);
  }
}

void Replay::write_x(std::uint64_t x_seed) {
  for (const TimedCall& timed : calls_) instruments_->write_x(timed.watched, x_seed++);
}

void Replay::verify(std::uint64_t x_seed) {
  for (const TimedCall& timed : calls_) instruments_->verify(timed.watched, x_seed++);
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
  write_x(0);  // All loads share the buffers, and the weights of a larger routing would be read as ids.
  const TimedCall& timed = calls_.front();
  void* const stream = stream_->handle();
  const double call_us = host_time_us([&] { timed.plan->project(timed.call, stream); });
  stream_->sync();
  return call_us;
}

}  // namespace thinmm::perf
