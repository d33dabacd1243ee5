#include "perf/tune/compact_bench.hpp"

#include <cmath>
#include <functional>
#include <utility>

#include "perf/tune/route_search.hpp"

namespace thinmm::perf {
namespace {

std::vector<std::string> only_packed(std::vector<std::string> routes) {
  std::erase_if(routes, std::not_fn(reads_packed));
  return routes;
}

class CompactBench final : public RouteBench {
 public:
  explicit CompactBench(std::unique_ptr<RouteBench> bench) : bench_(std::move(bench)) {}

  std::vector<std::string> routes(std::int64_t m, bool /*with_cublaslt*/) override {
    return only_packed(bench_->routes(m, false));
  }

  std::vector<std::string> variants(const std::string& route, std::int64_t m, std::size_t group) override {
    return bench_->variants(route, m, group);
  }

  std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort effort) override {
    const std::vector<double> measured = bench_->time_us(only_packed(routes), m, effort);
    std::vector<double> times;
    times.reserve(routes.size());
    for (std::size_t next = 0; const std::string& route : routes)
      times.push_back(reads_packed(route) ? measured.at(next++) : INFINITY);
    return times;
  }

  std::vector<std::size_t> launches(const std::string& route, std::int64_t least, std::int64_t most) override {
    return reads_packed(route) ? bench_->launches(route, least, most) : std::vector<std::size_t>(most - least + 1);
  }

 private:
  std::unique_ptr<RouteBench> bench_;
};

}  // namespace

std::unique_ptr<RouteBench> for_compact_plans(std::unique_ptr<RouteBench> bench) {
  return std::make_unique<CompactBench>(std::move(bench));
}

}  // namespace thinmm::perf
