#include "cli/routes_info.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/terminal.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::cli {

nlohmann::json show_routes(const RunOptions& options) {
  std::vector<std::int64_t> counts = options.token_counts;
  if (counts.empty()) {
    counts.resize(4096);
    std::iota(counts.begin(), counts.end(), 1);
  }
  harness::Worker worker(options.worker_options());
  nlohmann::json all = nlohmann::json::array();
  for (const reference::Layer& layer : options.workload.layers) {
    say("\n{}\n", layer.name);
    for (const auto& [least, most, route, reason] : route_ranges(worker, layer, weights_of(layer, 0), counts)) {
      say("  M = {:<13} {}\n{:20}{}\n", least == most ? std::to_string(least) : fmt::format("{} to {}", least, most),
          route, "", reason);
      all.push_back(
          {{"layer", layer.name}, {"least_m", least}, {"most_m", most}, {"route", route}, {"reason", reason}});
    }
  }
  return all;
}

}  // namespace thinmm::cli
