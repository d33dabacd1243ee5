#include "perf/tune/handlers.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <thread>

#include "perf/gpu/gpu_timer.hpp"
#include "perf/gpu/graph_nodes.hpp"
#include "perf/tune/route_bench.hpp"
#include "perf/worker/timed_output.hpp"
#include "thinmm/ext.h"

namespace thinmm::perf {
namespace {

using harness::Context;
using harness::Memory;
using nlohmann::json;

// One sample in a few hundred is microseconds late, which would pass for a cliff.
double mean_without_slowest(std::vector<double> times) {
  std::ranges::sort(times);
  times.resize(times.size() - (times.size() + 3) / 6);
  return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

class Rig {
 public:
  explicit Rig(Context& context)
      : context_(&context),
        stream_(context.device().make_stream()),
        timer_(context.device(), *stream_),
        replay_cost_us_(replay_cost(timer_.sample_replay_cost()).value()) {}

  // Makes the weights and the buffers of a request current.
  void select(const json& arguments) {
    const auto weights = arguments.at("weights").get<reference::Weights>();
    if (copies_.empty() || weights != weights_) prepare(weights);
    if (arguments.at("m") != call_.m || arguments.at("rows") != call_.rows)
      resize(arguments.at("m"), arguments.at("rows"));
  }

  std::vector<std::string> search(const json& arguments) {
    if (arguments.contains("route")) {
      const std::string route = arguments.at("route");
      return found_by(THINMM_SYMBOL(library(), thinmm_search_variants), route.c_str(),
                      arguments.at("group").get<std::size_t>());
    }
    std::vector<std::string> routes = found_by(THINMM_SYMBOL(library(), thinmm_search_kernels), call_.m, call_.rows);
    if (arguments.at("cublaslt")) {
      std::ranges::copy(found_by(THINMM_SYMBOL(library(), thinmm_search_library), call_.m, call_.rows),
                        std::back_inserter(routes));
    }
    return routes;
  }

  // The trimmed mean over copies of the median over rounds; null for a route that declines.
  json time(const std::vector<std::string>& routes, Effort effort) {
    std::vector<std::vector<double>> by_copy(routes.size());
    std::vector<bool> declined(routes.size());
    for (int copy = 0; copy < effort.copies; ++copy) {
      std::vector<std::unique_ptr<harness::Graph>> graphs;
      graphs.reserve(routes.size());
      for (const std::string& route : routes) graphs.push_back(capture(*copies_.at(copy % kTuningCopies).plan, route));
      std::vector<std::vector<double>> samples(routes.size());
      for (int round = 0; round < effort.rounds; ++round) {
        for (std::size_t turn = 0; turn < routes.size(); ++turn) {
          const std::size_t i = (round + copy) % 2 == 0 ? turn : routes.size() - 1 - turn;
          if (graphs[i]) samples[i].push_back(time_and_rest(*graphs[i]));
        }
      }
      for (std::size_t i = 0; i < routes.size(); ++i) {
        declined[i] = declined[i] || !graphs[i];
        if (graphs[i]) by_copy[i].push_back(median(samples[i]));
      }
      harness::renew_deadline();
    }
    json times = json::array();
    for (std::size_t i = 0; i < routes.size(); ++i) {
      times.push_back(declined[i] ? json() : json(mean_without_slowest(by_copy[i]) - replay_cost_us_));
    }
    return times;
  }

  // As RouteBench::launches, up to the current M. Nothing runs.
  std::vector<std::size_t> launches(const std::string& route, std::int64_t least) {
    harness::Plan& plan = *copies_.front().plan;
    harness::require_ok(library(), force_route(library(), plan, route.c_str()), "thinmm_force_route");
    std::map<std::vector<Launch>, std::size_t> numbers;
    std::vector<std::size_t> by_m;
    thinmm_call call = call_;
    for (call.m = least; call.m <= call_.m; ++call.m) {
      const auto graph = context_->device().capture(*stream_, [&] { plan.project(call, stream_->handle()); });
      by_m.push_back(numbers.emplace(launches_of(*graph), numbers.size()).first->second);
    }
    return by_m;
  }

 private:
  struct Copy {
    Memory weights;
    std::unique_ptr<harness::Plan> plan;
  };

  harness::Candidate& library() { return context_->candidate(0); }

  // Long calls back to back reach the card's power limit, and their times then scatter by a tenth.
  double time_and_rest(harness::Graph& graph) {
    constexpr double kRestOfAFlushUs = 100;
    const double time_us = timer_.cold_us(graph);
    std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(time_us - kRestOfAFlushUs));
    return time_us;
  }

  void prepare(const reference::Weights& weights) {
    harness::Device& device = context_->device();
    const auto values = context_->data().weights(weights);
    copies_.clear();
    for (int i = 0; i < kTuningCopies; ++i) {
      const void* source = i == 0 ? static_cast<const void*>(values->data()) : copies_.front().weights.data();
      const Memory memory = device.allocate_copy(source, values->bytes(), *stream_);
      const auto matrix = operation_of(weights)->stage_plan({memory.data()});
      copies_.push_back({memory, std::move(library().prepare({{weights.layer, matrix}}, stream_->handle()).front())});
    }
    workspace_ = device.allocate_filled(copies_.front().plan->workspace_bytes(), 0, *stream_);
    weights_ = weights;
    call_ = {};
  }

  void resize(std::int64_t m, std::int64_t rows) {
    x_ = context_->device().allocate(m * weights_.k * sizeof(std::uint16_t));
    y_ = context_->device().allocate(m * rows * size_of(weights_.dtype));
    write_x_on_gpu({.x = reinterpret_cast<std::uint16_t*>(x_.data()), .m = m, .k = weights_.k}, 0, stream_->handle());
    call_ = std::get<thinmm_call>(
        operation_of(weights_)->stage_call({.m = m, .rows = rows}, {{x_.data()}, {y_.data()}, {}, workspace_.span()}));
  }

  std::vector<std::string> found_by(auto find, auto... arguments) {
    const harness::Plan& plan = *copies_.front().plan;
    harness::require_ok(library(), find(plan.handle(), arguments...), "the search for routes");
    return listed_routes(library(), plan);
  }

  std::unique_ptr<harness::Graph> capture(harness::Plan& plan, const std::string& route) {
    thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
    if (force_route(library(), plan, route.c_str()) != THINMM_OK ||
        THINMM_SYMBOL(library(), thinmm_explain_route)(plan.handle(), &call_, &choice) != THINMM_OK) {
      return nullptr;
    }
    try {
      return timer_.capture([&] { plan.project(call_, stream_->handle()); });
    } catch (const harness::Refusal& refusal) {
      // cuBLASLt can decline at the last moment. Our own kernels have no such excuse.
      if (route.starts_with("cublaslt")) return nullptr;
      throw harness::Refusal(refusal.status(), route + ": " + refusal.what());
    }
  }

  Context* context_;
  std::unique_ptr<harness::Stream> stream_;
  GpuTimer timer_;
  double replay_cost_us_;
  reference::Weights weights_;
  std::vector<Copy> copies_;
  Memory workspace_;
  Memory x_;
  Memory y_;
  thinmm_call call_{};
};

Rig& rig_for(Context& context, const json& arguments) {
  // Never destroyed: at exit the device and the library are gone before it.
  static auto* const kRig = new Rig(context);
  kRig->select(arguments);
  return *kRig;
}

}  // namespace

json handle_tune_card(Context& context, const json& /*arguments*/) {
  return {{"name", context.device().name()}, {"sms", device_attribute(cudaDevAttrMultiProcessorCount)}};
}

json handle_tune_search(Context& context, const json& arguments) {
  return rig_for(context, arguments).search(arguments);
}

json handle_tune_launches(Context& context, const json& arguments) {
  return rig_for(context, arguments).launches(arguments.at("route"), arguments.at("least"));
}

json handle_tune_time(Context& context, const json& arguments) {
  return rig_for(context, arguments).time(arguments.at("routes"), {arguments.at("copies"), arguments.at("rounds")});
}

}  // namespace thinmm::perf
