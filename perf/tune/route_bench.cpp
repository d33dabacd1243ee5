#include "perf/tune/route_bench.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "reference/case.hpp"

namespace thinmm::perf {
namespace {

using nlohmann::json;

constexpr double kDeadlineSeconds = 120;

class WorkerBench final : public RouteBench {
 public:
  WorkerBench(harness::Worker& worker, const reference::Layer& layer, std::uint64_t seed)
      : worker_(&worker), layer_(layer), weights_(reference::weights_of(layer, seed)) {}

  std::vector<std::string> routes(std::int64_t m, bool with_cublaslt) override {
    return request("tune.search", m, {{"cublaslt", with_cublaslt}});
  }

  std::vector<std::string> variants(const std::string& route, std::int64_t m, std::size_t group) override {
    return request("tune.search", m, {{"route", route}, {"group", group}});
  }

  std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort effort) override {
    std::vector<double> times;
    for (const json& time :
         request("tune.time", m, {{"routes", routes}, {"copies", effort.copies}, {"rounds", effort.rounds}})) {
      times.push_back(time.is_null() ? INFINITY : time.get<double>());
    }
    return times;
  }

  std::vector<std::size_t> launches(const std::string& route, std::int64_t least, std::int64_t most) override {
    return request("tune.launches", most, {{"route", route}, {"least", least}});
  }

 private:
  json request(const char* name, std::int64_t m, json arguments) {
    arguments.update({{"weights", weights_}, {"m", m}, {"rows", layer_.rows_at(m)}});
    return worker_->request(name, arguments, kDeadlineSeconds);
  }

  harness::Worker* worker_;
  reference::Layer layer_;
  reference::Weights weights_;
};

}  // namespace

std::unique_ptr<RouteBench> make_worker_bench(harness::Worker& worker, const reference::Layer& layer,
                                              std::uint64_t seed) {
  return std::make_unique<WorkerBench>(worker, layer, seed);
}

}  // namespace thinmm::perf
