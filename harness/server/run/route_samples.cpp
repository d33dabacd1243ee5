#include "harness/server/run/route_samples.hpp"

#include <fmt/core.h>

namespace thinmm::harness {

std::vector<std::string> sample_routes(const Candidate& candidate, const Plan& plan) {
  const std::vector<std::string> bare = listed_routes(candidate, plan);
  const auto sample = [&](int i, int tail) {
    std::string route = bare[static_cast<std::size_t>(i)];
    const auto set = [&](bool wanted, const char* key, int value) {
      const std::string longer = fmt::format("{}:{}={}", route, key, value);
      if (wanted && force_route(candidate, plan, longer.c_str()) == THINMM_OK) route = longer;
    };
    const std::size_t across = route.find("across=");
    const int warpgroups = across == std::string::npos ? 1 : std::stoi(route.substr(across + 7));
    set(route.starts_with("wide:") && i % 4 != 0, "split", (i % 4) + 1);  // elsewhere that is another kernel
    set(i % 4 != 0 && i % 3 == 2, "always", 1);
    set(i % 5 < 2, "rows", (64 * warpgroups) - 24);
    set(tail != 0, "tail", tail);
    set(i % 4 != 0, "pace", 95);
    set(i % 4 > 1, "lead", 200);
    set(i % 2 != 0, "evict", 1);
    set(i / 2 % 3 != 0, "warm", i / 2 % 3);
    set(i % 3 == 0, "overlap", 0);
    return route;
  };
  std::vector<std::string> routes;
  for (int i = 0; i < std::ssize(bare); ++i) {
    routes.push_back(sample(i, 0));
    // It starts on a tile, or inside one.
    const std::string with_tail = i % 7 == 0 ? sample(i, i % 2 == 0 ? 64 : 37) : routes.back();
    if (with_tail != routes.back()) routes.push_back(with_tail);
  }
  force_route(candidate, plan, nullptr);
  return routes;
}

}  // namespace thinmm::harness
