// What the tuner asks of a GPU, for one layer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/client/worker.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

inline constexpr int kTuningCopies = 6;

struct Effort {
  int copies = 1;  // graphs of each route, which take the copies of the weights in turn
  int rounds = 1;  // on each
};

class RouteBench {
 public:
  virtual ~RouteBench() = default;

  // The library's search results: ours in the order of the cost model's estimates, then cuBLASLt's.
  virtual std::vector<std::string> routes(std::int64_t m, bool with_cublaslt) = 0;
  // The route with the other values of one group of its hints; none past the last group.
  virtual std::vector<std::string> variants(const std::string& route, std::int64_t m, std::size_t group) = 0;
  // From cold L2, less the replay's cost; infinite for a route that declines. The routes take turns on the same
  // copies, in an order that reverses each round, so their times are paired.
  virtual std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort effort) = 0;
  // For each M from least to most, a number that is the same where the route launches the same kernels and grids.
  virtual std::vector<std::size_t> launches(const std::string& route, std::int64_t least, std::int64_t most) = 0;
};

std::unique_ptr<RouteBench> make_worker_bench(harness::Worker& worker, const reference::Layer& layer,
                                              std::uint64_t seed);

}  // namespace thinmm::perf
