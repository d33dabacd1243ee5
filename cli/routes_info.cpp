#include "cli/routes_info.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <numeric>

namespace thinmm::cli {
namespace {

// Neighbouring M with the same route and reason become one range.
nlohmann::json route_ranges(harness::Worker& worker, const reference::Layer& layer,
                            const std::vector<std::int64_t>& counts) {
  constexpr double kDeadlineSeconds = 600;  // real weights may have to come from a slow disk
  nlohmann::json calls = nlohmann::json::array();
  for (const std::int64_t m : counts) calls.push_back({m, layer.rows_at(m)});
  const nlohmann::json choices = worker.request(
      "explain-routes", {{"weights", reference::weights_of(layer, 0)}, {"calls", calls}}, kDeadlineSeconds);
  nlohmann::json ranges = nlohmann::json::array();
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (i == 0 || counts[i] != counts[i - 1] + 1 || choices[i] != choices[i - 1]) {
      ranges.push_back(choices[i]);
      ranges.back().update({{"layer", layer.name}, {"least_m", counts[i]}});
    }
    ranges.back()["most_m"] = counts[i];
  }
  return ranges;
}

}  // namespace

nlohmann::json show_routes(const RunOptions& options) {
  std::vector<std::int64_t> counts = options.token_counts;
  if (counts.empty()) {
    counts.resize(4096);
    std::iota(counts.begin(), counts.end(), 1);
  }
  harness::Worker worker(options.worker_options());
  nlohmann::json all = nlohmann::json::array();
  for (const reference::Layer& layer : options.workload.layers) {
    fmt::print("\n{}\n", layer.name);
    for (const nlohmann::json& range : route_ranges(worker, layer, counts)) {
      const std::int64_t least = range["least_m"];
      const std::int64_t most = range["most_m"];
      fmt::print("  M = {:<13} {}\n{:20}{}\n",
                 least == most ? std::to_string(least) : fmt::format("{} to {}", least, most),
                 range["route"].get<std::string>(), "", range["reason"].get<std::string>());
      all.push_back(range);
    }
  }
  return all;
}

}  // namespace thinmm::cli
