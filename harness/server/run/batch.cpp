#include "harness/server/run/batch.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <latch>

namespace thinmm::harness {
namespace {

using Lane = std::vector<Series>;  // those of one stream

// Copies on a stream of its own for as long as it lives.
class MemoryTraffic {
 public:
  explicit MemoryTraffic(Bench& bench)
      : memory_(bench.pool().take(std::size_t{bench.device().is_host() ? 8U : 128U} << 20U)),
        copier_(std::async(std::launch::async, [this, &bench] { copy_until_done(bench); })) {}
  MemoryTraffic(const MemoryTraffic&) = delete;
  MemoryTraffic& operator=(const MemoryTraffic&) = delete;
  ~MemoryTraffic() { done_ = true; }

 private:
  void copy_until_done(Bench& bench) const {
    const std::size_t half = memory_.bytes() / 2;
    bench.device().fill(memory_.data(), 0, half, bench.side_stream());
    while (!done_) {
      for (int i = 0; i < 4; ++i) bench.device().copy(memory_.data() + half, memory_.data(), half, bench.side_stream());
      bench.side_stream().sync();
    }
  }

  Memory memory_;
  std::atomic<bool> done_ = false;
  std::future<void> copier_;  // its destructor waits; a fault shows on the other streams too
};

// All are fed first, so that the calls follow each other with nothing between them.
void run_round(const Lane& lane, std::int64_t round) {
  const auto late = [](const Series& series) { return series.call->problem().call.late_x; };
  for (const Series& series : lane) {
    if (round < series.runs && !late(series)) series.call->feed();
  }
  for (const Series& series : lane) {
    if (round >= series.runs) continue;
    if (late(series)) {
      series.call->finish();  // or a kernel that starts early would find the last x, and its y pass for the last y
      series.call->feed();
    }
    series.call->run();
  }
}

// A candidate that owns its output may use the same memory for the next one.
void run_round_singly(const Lane& lane, std::int64_t round) {
  for (const Series& series : lane) {
    if (round >= series.runs) continue;
    series.call->feed();
    series.call->run();
    series.call->finish();
  }
}

void run_lane(const Lane& lane, bool singly, std::int64_t first_round = 0) {
  const std::int64_t rounds = std::ranges::max(lane, {}, &Series::runs).runs;
  for (std::int64_t round = first_round; round < rounds; ++round) (singly ? run_round_singly : run_round)(lane, round);
  for (const Series& series : lane) series.call->finish();
  lane.front().call->stream().sync();
}

// The time in which each stream's queue fills, so that their work overlaps. Python takes far longer to enqueue a call
// than the GPU takes to run it.
int head_start_microseconds(const std::vector<Lane>& lanes, const Traits& traits) {
  constexpr std::int64_t kLeast = 500, kForEachPythonCall = 250, kMost = 50'000;
  std::int64_t calls = 0;
  for (const Lane& lane : lanes) {
    for (const Series& series : lane) calls += series.runs - 1;
  }
  return static_cast<int>(traits.needs_warm_up ? std::min(kLeast + (calls * kForEachPythonCall), kMost) : kLeast);
}

void run_lanes_together(Device& device, const std::vector<Lane>& lanes, const Traits& traits) {
  // A first call may compile or tune, which would use up the head start.
  if (traits.needs_warm_up) {
    for (const Lane& lane : lanes) run_round_singly(lane, 0);
  }
  const int head_start = head_start_microseconds(lanes, traits);
  std::latch ready(std::ssize(lanes));
  std::vector<std::future<void>> threads;
  threads.reserve(lanes.size());
  for (const Lane& lane : lanes) {
    threads.push_back(std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      device.stall(head_start, lane.front().call->stream());
      run_lane(lane, traits.owns_output, traits.needs_warm_up ? 1 : 0);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

std::vector<Lane> lanes_of(const std::vector<Series>& batch) {
  std::vector<Lane> lanes;
  for (const Series& series : batch) {
    const auto lane = std::ranges::find(lanes, &series.call->stream(),
                                        [](const Lane& other) { return &other.front().call->stream(); });
    (lane == lanes.end() ? lanes.emplace_back() : *lane).push_back(series);
  }
  return lanes;
}

}  // namespace

void run_batch(Bench& bench, const std::vector<Series>& batch, bool memory_traffic) {
  for (const Series& series : batch) series.call->begin(series.runs);
  const std::vector<Lane> lanes = lanes_of(batch);
  const Traits traits = bench.candidate().traits();
  {
    std::optional<MemoryTraffic> traffic;
    if (memory_traffic) traffic.emplace(bench);
    if (lanes.size() > 1) {
      run_lanes_together(bench.device(), lanes, traits);
    } else {
      for (const Lane& lane : lanes) run_lane(lane, traits.owns_output);
    }
  }
  bench.device().sync();
}

}  // namespace thinmm::harness
