#include "sm90/parts/hopper_kind.hpp"

#include <algorithm>

#include "sm90/parts/cost.hpp"

namespace thinmm::sm90 {

std::size_t HopperKind::index_of(Config config) const {
  const Compiled& compiled = descriptor_.compiled;
  if (compiled.splits_at_launch) config.split = 1;
  return std::ranges::find(compiled.configs, config) - compiled.configs.begin();
}

std::vector<Field> HopperKind::fields(Route& route) const {
  // Beyond every kernel's, so that a table's entry for a width that is not compiled is passed over and not refused.
  constexpr int kMostWidth = 1024;
  const auto only = [](bool applies, int& value) { return applies ? &value : nullptr; };
  std::vector<Field> fields{{"width", &route.config.width, 8, kMostWidth},
                            {"tiles", only(descriptor_.has_tiles, route.config.tiles), 1, 8},
                            {"across", &route.config.across, 1, 32},
                            {"along", &route.config.along, 1, 32},
                            {"split", &route.config.split, 1, kMaxSplit},
                            {"sets", only(descriptor_.compiled.splits_at_launch, route.config.sets), 1, 2},
                            {"always", only(descriptor_.compiled.splits_at_launch, route.always), 0, 1},
                            {"rows", only(descriptor_.has_rows, route.rows), 0, 256},
                            {"tail", only(descriptor_.routes_with_tails != nullptr, route.tail), 0, kMaxKernelExtent},
                            {"pace", &route.pace, 0, 200},
                            {"lead", &route.lead, 0, 4000},
                            {"evict", only(descriptor_.has_cache_hints, route.evict), 0, 1},
                            {"warm", only(descriptor_.has_cache_hints, route.warm), 0, 2},
                            {"overlap", &route.overlap, 0, 2}};
  std::erase_if(fields, [](const Field& field) { return field.value == nullptr; });
  return fields;
}

std::vector<Route> HopperKind::compiled() const {
  std::vector<Route> routes;
  for (const Config& config : descriptor_.compiled.configs) {
    if (descriptor_.compiled.is_built(config)) routes.push_back({config});
  }
  return routes;
}

bool HopperKind::is_compiled(const Route& route) const {
  return index_of(route.config) < descriptor_.compiled.configs.size() && descriptor_.compiled.is_built(route.config);
}

bool HopperKind::can_read(const Card& card, const Operands& operands) const {
  if (!card.hopper || std::max(operands.n, operands.k) > kMaxKernelExtent) return false;
  return descriptor_.reads_plain ? operands.aligned_plain : operands.packed;
}

std::optional<Summation> HopperKind::summation(const Route& route, const Operands& operands) const {
  if (descriptor_.summation == nullptr) return std::nullopt;
  return descriptor_.summation(route, operands);
}

std::vector<Route> HopperKind::routes(const Setting& setting, bool with_tails) const {
  const auto list = with_tails ? descriptor_.routes_with_tails : descriptor_.routes;
  std::vector<Route> routes;
  if (list == nullptr) return routes;
  for (const Route& kernel : compiled()) std::ranges::copy(list(kernel.config, setting), std::back_inserter(routes));
  return routes;
}

std::optional<Estimate> HopperKind::estimate(const Route& route, const Setting& setting,
                                             const CostConstants& constants) const {
  const std::optional<Geometry> geometry = lay_out(route, setting);
  if (!geometry) return std::nullopt;
  const Setting head{setting.card, setting.operands, setting.problem.head(route.tail)};
  return Estimate{descriptor_.estimate_ns(route.config, *geometry, head, constants),
                  dram_ns(*geometry, head, constants), geometry->ctas()};
}

}  // namespace thinmm::sm90
