#include "perf/tune/lags.hpp"

#include <algorithm>

#include "perf/tune/route_search.hpp"

namespace thinmm::perf {

double with_noise(double time_us) {
  constexpr double kNoiseUs = 0.15;
  constexpr double kNoiseShare = 0.0075;
  return time_us + std::max(kNoiseUs, kNoiseShare * time_us);
}

std::vector<double> lags_of(const std::vector<double>& times) {
  const double edge = with_noise(std::ranges::min(times));
  std::vector<double> lags(times.size());
  std::ranges::transform(times, lags.begin(), [&](double time) { return (time / edge) - 1; });
  return lags;
}

bool loses_to_stock(const std::vector<std::string>& routes, const std::vector<double>& times, std::size_t i) {
  const auto heuristic = std::ranges::find(routes, kHeuristic);
  return heuristic != routes.end() && times[i] > with_noise(times[heuristic - routes.begin()]);
}

bool loses_to_compact(const std::vector<std::string>& routes, const std::vector<double>& times, std::size_t i) {
  if (reads_packed(routes[i])) return false;
  for (std::size_t rival = 0; rival < routes.size(); ++rival) {
    if (reads_packed(routes[rival]) && times[i] > with_noise(times[rival])) return true;
  }
  return false;
}

}  // namespace thinmm::perf
