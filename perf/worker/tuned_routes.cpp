#include "perf/worker/tuned_routes.hpp"

#include <algorithm>

#include "harness/server/serve.hpp"
#include "thinmm/ext.h"

namespace thinmm::perf {

TunedRoutes::TunedRoutes(harness::Candidate& library, harness::Device& device, harness::Stream& stream,
                         Instruments& instruments)
    : library_(&library), device_(&device), stream_(&stream), instruments_(&instruments) {}

void TunedRoutes::force_fastest(harness::Plan& plan, std::size_t layer, const thinmm_call& call) {
  std::string& route = fastest_[{layer, call.m}];
  if (route.empty()) {
    search(plan, call);
    route = retest(plan, call, screen(plan, call));
    harness::renew_deadline();
  }
  if (force(plan, route)) return;
  search(plan, call);
  if (!force(plan, route)) throw harness::Refusal(THINMM_UNSUPPORTED, "the route " + route + " is gone");
}

bool TunedRoutes::force(harness::Plan& plan, const std::string& route) {
  return force_route(*library_, plan, route.c_str()) == THINMM_OK;
}

void TunedRoutes::search(harness::Plan& plan, const thinmm_call& call) {
  const thinmm_status status = THINMM_SYMBOL(*library_, thinmm_search_library)(plan.handle(), call.m, call.rows);
  harness::require_ok(*library_, status, "thinmm_search_library");
}

// There may be thousands, so each gets one eager call to load its kernel and one that is timed.
TunedRoutes::Ranking TunedRoutes::screen(harness::Plan& plan, const thinmm_call& call) {
  const auto project = [&] { plan.project(call, stream_->handle()); };
  Ranking ranking;
  for (const std::string& route : listed_routes(*library_, plan)) {
    if (!route.starts_with("cublaslt") || !force(plan, route)) continue;
    try {
      project();
    } catch (const harness::Refusal&) {
      continue;
    }
    ranking.emplace_back(instruments_->time_us(project, {}), route);
  }
  if (ranking.empty()) throw harness::Refusal(THINMM_UNSUPPORTED, "cuBLASLt has no configuration for this shape");

  constexpr std::size_t kFinalists = 16;
  std::sort(ranking.begin(), ranking.end());
  ranking.resize(std::min(ranking.size(), kFinalists));
  return ranking;
}

std::string TunedRoutes::retest(harness::Plan& plan, const thinmm_call& call, Ranking finalists) {
  for (auto& [time_us, route] : finalists) {
    force(plan, route);
    const auto graph = device_->capture(*stream_, [&] { plan.project(call, stream_->handle()); });
    time_us = median_of(9, [&] { return instruments_->time_us([&] { graph->launch(*stream_); }, {}); });
  }
  return std::min_element(finalists.begin(), finalists.end())->second;
}

}  // namespace thinmm::perf
