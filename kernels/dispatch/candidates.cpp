#include "dispatch/candidates.hpp"

#include <algorithm>

#include "dispatch/tails.hpp"
#include "sm90/configs.hpp"

namespace thinmm::dispatch {

std::vector<Candidate> rank_candidates(const Card& card, const Operands& operands, const Problem& problem) {
  const sm90::Setting setting{card, operands, problem};
  std::vector<Candidate> candidates = rank_first_launches(setting, &sm90::Kind::routes);
  if (operands.batch_invariant) return candidates;
  std::ranges::copy(candidates_with_tails(setting), std::back_inserter(candidates));
  std::ranges::stable_sort(candidates, {}, &Candidate::estimate_ns);
  return candidates;
}

std::vector<Candidate> rank_first_launches(const sm90::Setting& setting, decltype(&sm90::Kind::routes) list) {
  const auto& [card, operands, problem] = setting;
  std::vector<Candidate> candidates;
  for (const Config& config : sm90::kConfigs) {
    const sm90::Kind& kind = sm90::kind_of(config.kernel);
    if (kind.*list == nullptr) continue;
    for (const Route& route : (kind.*list)(config, setting)) {
      const std::optional<sm90::Geometry> geometry = sm90::lay_out(route, card, operands, problem);
      const sm90::Setting head{card, operands, problem.head(route.tail)};
      if (geometry) candidates.push_back({route, kind.estimate_ns(route.config, *geometry, head, {})});
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::estimate_ns);
  return candidates;
}

Route sample_route(const Config& config) {
  const auto index = static_cast<int>(sm90::config_index(config));
  const sm90::Kind& kind = sm90::kind_of(config.kernel);
  Route route{.config = config, .overlap = index % 3 != 0 ? 1 : 0};
  if (index % 4 != 0) route.pace = 95;
  if (index % 4 > 1) route.lead = 200;
  if (kind.has_cache_hints) {
    route.evict = index % 2;
    route.warm = index / 2 % 3;
  }
  if (kind.has_rows && index % 5 < 2) route.rows = config.rows() - 24;
  if (kind.splits_at_launch) route.config.split = index % 4 + 1;
  return route;
}

}  // namespace thinmm::dispatch
