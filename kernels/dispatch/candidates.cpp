#include "dispatch/candidates.hpp"

#include <algorithm>
#include <span>

#include "dispatch/cost.hpp"

namespace thinmm::dispatch {
namespace {

constexpr std::array kSplits{1, 2, 3, 4, 6, 8};
constexpr std::array kStreamAcross{1, 2, 3, 4, 8};
constexpr std::array kStreamAlong{1, 2, 4, 8, 16, 32};
constexpr std::array kWarpgroups{1, 2, 3, 4};
constexpr std::int64_t kMaxStreamTokenTiles = 4;

bool suits_tokens(const Config& config, std::int64_t m) {
  if (config.kernel == Kernel::kPlain) return true;
  if (config.kernel == Kernel::kStream && m > config.width * kMaxStreamTokenTiles) return false;
  // A narrower kernel of the same kind that still holds every token is never slower.
  return std::ranges::none_of(kConfigs, [&](const Config& other) {
    return other.kernel == config.kernel && other.width < config.width && other.width >= m;
  });
}

Route with_default_hints(Route route, const Problem& problem) {
  route.warm = problem.m > 8 && problem.m <= 512 ? 1 : 0;
  // Measured over a decode step: with so few tokens, an early start costs the running kernel more than it saves.
  if (problem.m <= 8) route.overlap = 0;
  if (route.kernel() != Kernel::kStream && problem.m > 256) route.order = 8;
  return route;
}

// Where whole warpgroups would leave SMs idle, fewer rows in each CTA can fill them. 0 where that does not help.
int rows_that_fill(const Route& route, const Geometry& geometry, const Card& card) {
  const std::int64_t row_ctas = card.cluster_sms[route.split] / route.split / geometry.tiling.token_ctas.value;
  if (route.kernel() != Kernel::kPacked || row_ctas == 0) return 0;
  const std::int64_t rows = ceil_div<std::int64_t>(geometry.call_tiles, row_ctas) * format::kTileRows;
  return rows < route.across * kWgmmaRows && rows > (route.across - 1) * kWgmmaRows ? static_cast<int>(rows) : 0;
}

template <class Visit>
void for_each_shape(const Config& config, Visit visit) {
  const bool stream = config.kernel == Kernel::kStream;
  using Choices = std::span<const int>;
  for (const int across : stream ? Choices(kStreamAcross) : Choices(kWarpgroups)) {
    for (const int along : stream ? Choices(kStreamAlong) : Choices(kWarpgroups)) {
      for (const int split : kSplits) visit(Route{.config = config, .across = across, .along = along, .split = split});
    }
  }
}

}  // namespace

std::vector<Candidate> rank_candidates(const Card& card, const Operands& operands, const Problem& problem) {
  std::vector<Candidate> candidates;
  const auto add = [&](const Route& route) {
    const std::optional<Geometry> geometry = lay_out(route, card, operands, problem);
    if (geometry) candidates.push_back({route, estimate_ns(route, *geometry, card, operands)});
    return geometry;
  };
  for (const Config& config : kConfigs) {
    if (!suits_tokens(config, problem.m)) continue;
    const auto steps = ceil_div<std::int64_t>(operands.k, columns_per_stage(config.kernel));
    for_each_shape(config, [&](const Route& shape) {
      const bool has_idle_group = shape.along * shape.split > steps;
      const bool has_idle_warpgroup = config.kernel == Kernel::kPlain && (shape.across - 1) * kWgmmaRows >= problem.m;
      if (has_idle_group || has_idle_warpgroup) return;
      Route route = with_default_hints(shape, problem);
      const std::optional<Geometry> geometry = add(route);
      route.rows = geometry ? rows_that_fill(route, *geometry, card) : 0;
      if (route.rows != 0) add(route);
    });
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::estimate_ns);
  return candidates;
}

std::vector<Route> sample_shapes(const Config& config) {
  const bool stream = config.kernel == Kernel::kStream;
  Route local{.config = config, .across = 2, .depth = 2, .order = stream ? 0 : 3, .evict = 1, .overlap = 2};
  Route clustered{.config = config, .along = 2, .split = 3, .warm = 3};
  if (stream) {
    local.along = 2;
    clustered.along = 8;
    clustered.early = 2;
  } else {
    clustered.rows = config.kernel == Kernel::kPacked ? 40 : 0;
    clustered.ahead = 2;
  }
  return {local, clustered};
}

}  // namespace thinmm::dispatch
