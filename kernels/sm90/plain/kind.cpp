#include "sm90/kernels.hpp"
#include "sm90/parts/cost.hpp"
#include "sm90/parts/hopper_kind.hpp"
#include "sm90/parts/wgmma_layout.hpp"
#include "sm90/plain/configs.hpp"

namespace thinmm::sm90 {
namespace {

// The tensor map pads W, so no CTA is moved back.
bool place_plain(const Route& route, const Setting& setting, Geometry& geometry) {
  geometry.tiling.last_start = ~0U;
  return launch_every_job(route, setting.card, geometry);
}

// Beyond two waves this kernel takes up to a fifth longer than estimated, and the wide one gives the same bits sooner.
// Other plans leave such prefills to cuBLASLt.
bool yields_to_wide(const Route& route, const Setting& setting) {
  const Operands& operands = setting.operands;
  if (!operands.batch_invariant || !operands.packed || operands.terms() > 1 || route.config.split > 1) return false;
  const std::optional<Geometry> geometry = lay_out(route, setting);
  return geometry && geometry->ctas() > std::int64_t{2} * setting.card.sms;
}

std::vector<Route> plain_routes(const Config& config, const Setting& setting) {
  // Neighbouring CTAs share weights, and an overlapping launch does not place them side by side.
  const bool shares_weights = (config.split == 1 || is_paired(config)) && setting.problem.m > config.tokens();
  const Route route{.config = config, .pace = 85, .overlap = shares_weights ? 0 : 1};
  if (yields_to_wide(route, setting)) return {};
  return {route};
}

// Its stages are shorter than the other kernels', which matters only where they are shared out.
std::optional<Summation> plain_summation(const Route& route, const Operands& /*any*/) {
  return Summation{route.config.split == 1 ? kWide : kPlain, 1, route.config.split};
}

double estimate_plain(const Config& config, const Geometry& geometry, const Setting& setting, const CostConstants& c) {
  const double tensor_ns = c.tensor_ns * config.stage_columns() * config.width;
  return estimate_in_waves({.start_ns = c.plain_start_ns,
                            .issue_ns = config.across * std::max(tensor_ns, tensor_ns / 2 + c.plain_operand_ns),
                            .serial_ns = std::max(tensor_ns, c.plain_serial_ns),
                            .sm_bytes_per_ns = c.sm_bytes_per_ns,
                            .stages_in_flight = WgmmaLayout(config).w_slots.count},
                           config, geometry, setting, c);
}

}  // namespace

const HopperKind& plain_kind() {
  static const HopperKind kKind({.compiled = kPlainCompiled,
                                 .reads_plain = true,
                                 .has_cache_hints = true,
                                 .hints = {{{&Route::pace, {0, 65, 80, 105}}, {&Route::lead, {0, 250}}},
                                           {{&Route::warm, {0, 1, 2}}, {&Route::evict, {0, 1}}}},
                                 .shared_bytes = shared_bytes_of<WgmmaLayout>,
                                 .place = place_plain,
                                 .routes = plain_routes,
                                 .summation = plain_summation,
                                 .estimate_ns = estimate_plain});
  return kKind;
}

}  // namespace thinmm::sm90
