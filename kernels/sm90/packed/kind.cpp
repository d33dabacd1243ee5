#include "sm90/kernels.hpp"
#include "sm90/packed/configs.hpp"
#include "sm90/parts/cost.hpp"
#include "sm90/parts/hopper_kind.hpp"
#include "sm90/parts/wgmma_layout.hpp"

namespace thinmm::sm90 {
namespace {

// A CTA must lie inside the matrix.
bool place_packed(const Route& route, const Setting& setting, Geometry& geometry) {
  Tiling& t = geometry.tiling;
  t.cta_tiles = std::min(t.cta_tiles, t.row_tiles);
  t.last_start = t.row_tiles - t.cta_tiles;
  return launch_every_job(route, setting.card, geometry);
}

Route with_packed_hints(const Config& config, const Problem& problem) {
  const bool few_tokens = config.width <= 64;
  return {.config = config,
          .pace = few_tokens ? 95 : 90,
          .lead = few_tokens ? 200 : 0,
          .evict = is_streamed(problem) ? 1 : 0,
          .warm = 1};
}

std::vector<Route> packed_routes(const Config& config, const Setting& setting) {
  const Route whole = with_packed_hints(config, setting.problem);
  const std::optional<Geometry> geometry = lay_out(whole, setting);
  if (!geometry) return {};
  // Where whole warpgroups would leave SMs idle, fewer rows in each CTA can fill them.
  const std::uint32_t row_jobs = setting.card.cluster_sms[config.split] / config.split / geometry->jobs.token_jobs;
  if (row_jobs == 0) return {whole};
  Route filling = whole;
  filling.rows = static_cast<int>(ceil_div(geometry->call_tiles, row_jobs)) * format::kTileRows;
  if (filling.rows >= config.rows() || filling.rows <= config.rows() - kWgmmaRows) return {whole};
  return {whole, filling};
}

// Larger clusters leave SMs idle, which can take the rows that one wave has no room for.
std::vector<Route> packed_routes_with_tails(const Config& config, const Setting& setting) {
  const auto& [card, operands, problem] = setting;
  Route route = with_packed_hints(config, problem);
  const std::optional<Geometry> whole = lay_out(route, setting);
  if (!whole || card.cluster_sms[config.split] == card.sms) return {};
  route.tail = tail_after(card.cluster_sms[config.split] / config.split, *whole, operands, problem);
  if (route.tail == 0) return {};
  return {route};
}

// Groups add up as ranks do. Hi and lo are added before the partial sums, and in the wide kernel after them.
std::optional<Summation> packed_summation(const Route& route, const Operands& operands) {
  const Config& config = route.config;
  const bool is_as_wide = operands.terms() == 1 && (config.along == 1 || config.split == 1);
  return is_as_wide ? Summation{kWide, 1, config.along * config.split} : Summation{kPacked, config.along, config.split};
}

double estimate_packed(const Config& config, const Geometry& geometry, const Setting& setting, const CostConstants& c) {
  const WgmmaLayout layout(config);
  const double tensor_ns = c.tensor_ns * config.stage_columns() * config.width;
  return estimate_in_waves(
      {.start_ns = c.packed_start_ns,
       .issue_ns = config.across * (tensor_ns + (layout.apart ? c.hidden_decode_ns : c.packed_decode_ns)),
       .serial_ns = tensor_ns + (layout.apart ? c.hidden_serial_ns : c.packed_serial_ns),
       .sm_bytes_per_ns = c.sm_bytes_per_ns,
       .stages_in_flight = config.along * layout.w_slots.count},
      config, geometry, setting, c);
}

}  // namespace

const HopperKind& packed_kind() {
  static const HopperKind kKind({.compiled = kPackedCompiled,
                                 .has_rows = true,
                                 .has_cache_hints = true,
                                 .hints = {{{&Route::pace, {0, 78, 84, 90, 93, 96, 99}}, {&Route::lead, {0, 200, 400}}},
                                           {{&Route::warm, {0, 1, 2}}}},
                                 .shared_bytes = shared_bytes_of<WgmmaLayout>,
                                 .place = place_packed,
                                 .routes = packed_routes,
                                 .routes_with_tails = packed_routes_with_tails,
                                 .summation = packed_summation,
                                 .estimate_ns = estimate_packed});
  return kKind;
}

}  // namespace thinmm::sm90
