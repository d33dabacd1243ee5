#include "sm90/kernels.hpp"
#include "sm90/parts/cost.hpp"
#include "sm90/parts/hopper_kind.hpp"
#include "sm90/stream/configs.hpp"
#include "sm90/stream/layout.hpp"

namespace thinmm::sm90 {
namespace {

// A CTA must lie inside the matrix.
bool place_stream(const Route& route, const Setting& setting, Geometry& geometry) {
  Tiling& t = geometry.tiling;
  t.last_start = t.row_tiles - t.cta_tiles;
  geometry.block = {kWarp, static_cast<std::uint32_t>(route.config.across),
                    static_cast<std::uint32_t>(route.config.along)};
  return t.cta_tiles <= t.row_tiles && launch_every_job(route, setting.card, geometry);
}

std::vector<Route> stream_routes(const Config& config, const Setting& setting) {
  constexpr std::int64_t kMaxTokenJobs = 2;
  if (setting.problem.m > config.width * kMaxTokenJobs) return {};
  return {{.config = config, .pace = 95, .lead = 250}};
}

double estimate_stream(const Config& config, const Geometry& geometry, const Setting& setting, const CostConstants& c) {
  const double warp_ns = c.stream_stage_ns + config.tiles * c.stream_tile_ns + c.stream_token_ns * config.width;
  return estimate_in_waves({.start_ns = c.stream_start_ns,
                            .issue_ns = config.across * warp_ns,
                            .serial_ns = c.warps_to_fill_sm * warp_ns,
                            .sm_bytes_per_ns = c.async_bytes_per_ns,
                            .stages_in_flight = config.along * StreamLayout(config).slots.count},
                           config, geometry, setting, c);
}

}  // namespace

const HopperKind& stream_kind() {
  static const HopperKind kKind({.compiled = kStreamCompiled,
                                 .has_tiles = true,
                                 .suits_any_m = false,
                                 .hints = {{{&Route::pace, {0, 90, 93, 95, 97, 100}}, {&Route::lead, {0, 250, 500}}}},
                                 .shared_bytes = shared_bytes_of<StreamLayout>,
                                 .place = place_stream,
                                 .routes = stream_routes,
                                 .estimate_ns = estimate_stream});
  return kKind;
}

}  // namespace thinmm::sm90
