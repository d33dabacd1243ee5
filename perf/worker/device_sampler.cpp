// The worker's end of a Sampler: it times the context's candidates, in the order of Side, on its device.
#include <chrono>
#include <ctime>
#include <deque>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "perf/result/json.hpp"
#include "perf/sampling/samples.hpp"
#include "perf/statistics/pairing.hpp"
#include "perf/worker/handlers.hpp"
#include "perf/worker/point_graphs.hpp"
#include "support/stopwatch.hpp"
#include "thinmm/ext.h"

namespace thinmm::perf {
namespace {

using namespace std::chrono_literals;
using harness::Context;
using nlohmann::json;

constexpr std::int64_t kRoundsInVisit = 2;  // one in each order

// Holds samples back until the card has been seen at full speed both before and after them.
class ThrottleFilter {
 public:
  ThrottleFilter(Instruments& instruments, std::vector<PointSamples>& accepted)
      : instruments_(&instruments), accepted_(&accepted) {
    wait_for_full_speed();
  }

  void add(std::size_t point, PointSamples samples) {
    held_.emplace_back(point, std::move(samples));
    if (since_last_look_.seconds() > 0.02) settle();
  }

  void settle() {
    const bool throttled = instruments_->throttled();
    for (const auto& [point, samples] : held_) {
      if (throttled || was_throttled_) {
        (*accepted_)[point].throttled_pairs += std::ssize(samples.pairs);
      } else {
        append((*accepted_)[point], samples);
      }
    }
    held_.clear();
    was_throttled_ = false;
    if (throttled) wait_for_full_speed();
    since_last_look_ = {};
    harness::renew_deadline();
  }

 private:
  void wait_for_full_speed() {
    was_throttled_ = instruments_->throttled();
    for (int rests = 0; was_throttled_ && rests < 10; ++rests) {
      std::this_thread::sleep_for(20ms);
      was_throttled_ = instruments_->throttled();
    }
  }

  Instruments* instruments_;
  std::vector<PointSamples>* accepted_;
  std::vector<std::pair<std::size_t, PointSamples>> held_;
  bool was_throttled_ = false;
  support::Stopwatch since_last_look_;
};

// Such a thread can keep weights in L2, or compute y during the flush. A thread pool that spins for a moment after its
// last task is given time to settle.
bool other_threads_stay_busy() {
  constexpr std::chrono::duration<double> kWindow = 10ms;
  for (int window = 0; window < 100; ++window) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kWindow);
    if (static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC < 0.05 * kWindow.count()) return false;
  }
  return true;
}

std::unique_ptr<Instruments> make_instruments([[maybe_unused]] const Bench& bench) {
#if THINMM_WITH_CUDA
  if (!bench.device().is_host()) {
    return make_gpu_instruments(bench.device(), *bench.stream, bench.setup.mode, bench.setup.flush);
  }
#endif
  return std::make_unique<Instruments>();
}

class DeviceSampler final : public Sampler {
 public:
  DeviceSampler(harness::Context& context, const Setup& setup)
      : bench_{.context = &context, .setup = setup, .stream = context.device().make_stream()} {
    bench_.instruments = make_instruments(bench_);
    for (const Side side : {kCandidate, kBaseline}) context.candidate(side).set_timing(true);
    for (const reference::Layer& layer : context.options().workload.layers) {
      bench_.originals.emplace_back(context, *bench_.stream, layer, setup);
      harness::renew_deadline();
    }
    if (setup.tuned) {
      bench_.tuned = std::make_unique<TunedRoutes>(context.candidate(kBaseline), context.device(), *bench_.stream,
                                                   *bench_.instruments);
    }
  }

  Environment environment() override {
    Environment environment = bench_.instruments->describe(bench_.context->candidate(kStock));
    const auto version = THINMM_SYMBOL(bench_.context->candidate(kCandidate), thinmm_version);
    if (version != nullptr) environment.candidate_version = version();
    return environment;
  }

  Batch measure(const BatchRequest& request) override {
    const support::Stopwatch watch;
    const WeightCopies& copies = provide_copies(request.copies);
    const PointGraphs graphs(bench_, copies, request);
    Batch batch{.points = std::vector<PointSamples>(request.points.size())};
    if (!graphs.any_unfit()) {
      sample(graphs, request, batch.points);
      describe_points(graphs, request, batch.points);
    }
    batch.rejections = find_rejections(copies, graphs);
    batch.replay_cost = bench_.instruments->sample_replay_cost();
    batch.activity = bench_.instruments->activity();
    batch.seconds = watch.seconds();
    return batch;
  }

  std::vector<GraphProfile> profile(const std::vector<Point>& points) override {
    const PointGraphs graphs(bench_, provide_copies(1), {.points = points});
    std::vector<GraphProfile> profiles;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Contest& contest = graphs.contests(i).front();
      for (Replay* replay : {contest.baseline.get(), contest.candidate.get()}) {
        profiles.push_back({.layer = bench_.layer_name(points[i]),
                            .m = points[i].m,
                            .side = replay == contest.baseline.get() ? "baseline" : "candidate",
                            .kernels = bench_.instruments->trace([&] { time_us(*replay, next_seed()); })});
      }
      harness::renew_deadline();
    }
    return profiles;
  }

 private:
  [[nodiscard]] std::vector<Rejection> find_rejections(const WeightCopies& copies, const PointGraphs& graphs) const {
    // A kernel that a side keeps running on another stream ends the run here, at the deadline.
    bench_.device().sync();
    if (!bench_.device().is_host() && other_threads_stay_busy()) {
      return {{"threads", "a thread of the candidate or the baseline keeps working between replays"}};
    }
    if (const std::optional<std::size_t> layer = copies.find_changed_layer()) {
      return {{"inputs", "the weights of " + bench_.originals[*layer].layer().name + " were changed"}};
    }
    return graphs.find_rejections();
  }

  // Earlier copies stay while there is room, or the allocator would hand out the same memory again.
  const WeightCopies& provide_copies(std::int64_t count) {
    if (count == 1 && !copies_.empty()) return copies_.back();
    while (!copies_.empty() && !bench_.instruments->memory_is_plentiful()) copies_.pop_front();
    return copies_.emplace_back(*bench_.context, *bench_.stream, bench_.originals, bench_.setup, count);
  }

  // The low bits, which choose the scale of x, count up. The gaps are for the projections of a step.
  std::uint64_t next_seed() { return support::hash(bench_.setup.seed, 0) + (++seeds_used_ * 0x100000001U); }

  double time_us(Replay& replay, std::uint64_t x_seed) {
    if (bench_.setup.mode == Mode::kWarm) replay.run(next_seed());
    return replay.time_us(x_seed);
  }

  Pair time_pair(Replay& baseline, Replay& candidate, std::int64_t group, std::int64_t round) {
    bench_.instruments->reset_persistence();
    const std::uint64_t x_seed = next_seed();
    return take_pair(
        group, round, [&] { return time_us(baseline, x_seed); }, [&] { return time_us(candidate, x_seed); });
  }

  // All points in turn, again and again, so that a slow spell of the card falls on all alike.
  void sample(const PointGraphs& graphs, const BatchRequest& request, std::vector<PointSamples>& samples) {
    ThrottleFilter filter(*bench_.instruments, samples);
    for (std::int64_t pass = 0; pass < request.rounds / kRoundsInVisit; ++pass) {
      // The side that opens a visit is at a loss. A batch may have an odd number of passes, so the count runs on.
      for (std::size_t point = 0; point < samples.size(); ++point)
        filter.add(point, visit(graphs.contests(point), passes_ + static_cast<std::int64_t>(point)));
      ++passes_;
      if (request.copies == 1) ++first_group_;
    }
    filter.settle();
    first_group_ += request.copies;
  }

  // A graph that has lain idle while other points were timed starts about 0.1 us late.
  void wake(const std::vector<Contest>& contests, std::int64_t turn) {
    for (const Contest& contest : contests) {
      if (contest.control) contest.control->run(next_seed());
      for (const Side side : sides_in_turn(turn)) contest.of(side).run(next_seed());
    }
  }

  // A balanced pair for each copy, of the baseline and a rival. The copies take turns.
  std::vector<Pair> time_both_orders(const std::vector<Contest>& contests, std::unique_ptr<Replay> Contest::* rival,
                                     std::int64_t turn) {
    const auto time_copy = [&](std::size_t copy, std::int64_t round) {
      const std::int64_t group = first_group_ + static_cast<std::int64_t>(copy);
      return time_pair(*contests[copy].baseline, *(contests[copy].*rival), group, round);
    };
    std::vector<Pair> pairs(contests.size());
    for (std::size_t copy = 0; copy < pairs.size(); ++copy) pairs[copy] = time_copy(copy, turn);
    for (std::size_t copy = 0; copy < pairs.size(); ++copy)
      pairs[copy] = balance(pairs[copy], time_copy(copy, turn + 1));
    return pairs;
  }

  PointSamples visit(const std::vector<Contest>& contests, std::int64_t number) {
    // A lone copy gets a new group in each pass, which changes the side that opens already.
    const std::int64_t turn = contests.size() > 1 ? number : 0;
    if (contests.size() > 1) wake(contests, turn);
    PointSamples samples{.pairs = time_both_orders(contests, &Contest::candidate, turn)};
    if (contests.front().control) samples.control = time_both_orders(contests, &Contest::control, turn);
    if (harness::Graph* read = contests[number % contests.size()].read.get()) {
      const auto launch = [&] { read->launch(*bench_.stream); };
      launch();  // for warm mode
      samples.read_us.push_back(bench_.instruments->time_us(launch, {}));
    }
    return samples;
  }

  void describe_points(const PointGraphs& graphs, const BatchRequest& request,
                       std::vector<PointSamples>& samples) const {
    if (bench_.setup.mode == Mode::kStep) return;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      samples[i].route = graphs.route(request.points[i]);
      samples[i].read_bytes = static_cast<std::int64_t>(graphs.read_bytes(request.points[i]));
      if (request.scored && !bench_.device().is_host()) {
        samples[i].host_call_us.push_back(graphs.contests(i).front().candidate->host_call_us());
      }
    }
  }

  Bench bench_;
  std::deque<WeightCopies> copies_;
  std::uint64_t seeds_used_ = 0;
  std::int64_t first_group_ = 0;
  std::int64_t passes_ = 0;
};

// Never destroyed: at exit the device and the candidates are gone before it.
std::unique_ptr<Sampler>& sampler() {
  static auto* const kSampler = new std::unique_ptr<Sampler>();
  return *kSampler;
}

}  // namespace

json handle_open(Context& context, const json& arguments) {
  sampler().reset();
  sampler() = std::make_unique<DeviceSampler>(context, arguments.get<Setup>());
  return sampler()->environment();
}

json handle_measure(Context& /*context*/, const json& arguments) {
  return sampler()->measure(arguments.get<BatchRequest>());
}

json handle_profile(Context& /*context*/, const json& arguments) {
  return sampler()->profile(arguments.get<BatchRequest>().points);
}

json handle_close(Context& /*context*/, const json& /*arguments*/) {
  sampler().reset();
  return nullptr;
}

}  // namespace thinmm::perf
