#include "sm90/parts/geometry.hpp"

#include <algorithm>

#include "sm90/parts/hopper_kind.hpp"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {
namespace {

using std::uint32_t;

// Packed tiles start at multiples of 8 rows. A tensor map starts anywhere.
void cut_rows(const Route& route, const Operands& operands, const Problem& problem, Geometry& g) {
  Tiling& t = g.tiling;
  const auto first = static_cast<uint32_t>(g.reads_plain ? 0 : problem.first_row * operands.terms());
  t.row_tiles = ceil_div<uint32_t>(operands.n * operands.terms(), format::kTileRows);
  t.first_tile = first / format::kTileRows;
  t.cta_tiles = (route.rows != 0 ? route.rows : route.config.rows()) / format::kTileRows;
  g.jobs.end_tile = ceil_div<uint32_t>(first + problem.rows * operands.terms(), format::kTileRows);
  g.call_tiles = g.jobs.end_tile - t.first_tile;
  g.jobs.row_jobs = ceil_div(g.call_tiles, t.cta_tiles);
  g.tile_bytes = g.reads_plain ? kSwizzleBytes : kPackedTileBytes;
}

void cut_tokens(const Config& config, const Problem& problem, Geometry& g) {
  const auto m = static_cast<uint32_t>(std::min(problem.m, kMaxLaunchTokens));
  g.jobs.token_jobs = ceil_div<uint32_t>(m, config.tokens());
  // Evenly: a tensor map's box that hangs far past the last token loads slowly.
  g.tiling.cta_tokens = ceil_div(m, g.jobs.token_jobs);
}

}  // namespace

std::optional<Geometry> lay_out(const Route& route, const Setting& setting) {
  const auto& [card, operands, problem] = setting;
  const Config& config = route.config;
  const HopperKind& kind = HopperKind::of(route);
  if (!kind.can_read(card, operands)) return std::nullopt;
  if (route.rows % format::kTileRows != 0 || route.rows > config.rows()) return std::nullopt;
  if (card.cluster_sms[config.split] == 0 && config.sets == 1) return std::nullopt;

  Geometry g{.block = {static_cast<uint32_t>(config.threads()), 1, 1},
             .shared_bytes = static_cast<uint32_t>(kind.descriptor().shared_bytes(config)),
             .reads_plain = kind.descriptor().reads_plain,
             .jobs = {.split = static_cast<uint32_t>(config.split)},
             .hints = {.evict = route.evict != 0, .warm = static_cast<Warm>(route.warm)}};
  g.tiling.steps = ceil_div<std::int64_t>(operands.k, config.stage_columns());
  const Problem head = problem.head(route.tail);
  cut_rows(route, operands, head, g);
  cut_tokens(config, head, g);
  if (!kind.descriptor().place(route, {card, operands, head}, g)) return std::nullopt;
  return g;
}

bool launch_every_job(const Route& route, const Card& card, Geometry& geometry) {
  constexpr uint32_t kMaxGridExtent = 65535;
  const JobGrid& jobs = geometry.jobs;
  geometry.grid = {jobs.split, jobs.token_jobs, jobs.row_jobs};
  geometry.hints.schedule = schedule_of(route, card, geometry, 1.0 * geometry.tiling.steps / jobs.split);
  return jobs.row_jobs <= kMaxGridExtent;
}

int tail_after(uint32_t jobs, const Geometry& whole, const Operands& operands, const Problem& problem) {
  const uint32_t row_jobs = jobs / whole.jobs.token_jobs;
  if (row_jobs == 0 || row_jobs >= whole.jobs.row_jobs) return 0;
  const std::int64_t end_tile = whole.tiling.first_tile + row_jobs * whole.tiling.cta_tiles;
  return static_cast<int>(problem.first_row + problem.rows - end_tile * format::kTileRows / operands.terms());
}

// CTAs that wait for an SM start at different times, and no schedule holds for them. On part of a card the SMs are the
// limit, and DRAM is shared with whoever has the rest.
Schedule schedule_of(const Route& route, const Card& card, const Geometry& geometry, double stages) {
  if (route.pace == 0 || geometry.ctas() > card.sms || card.is_part) return {};
  const double bytes_per_tick = card.dram_bytes_per_ns * route.pace / 100 / kTicksPerNs;
  const double bytes = 1.0 * geometry.call_tiles * geometry.tile_bytes * geometry.tiling.steps;
  return {.period = static_cast<uint32_t>(bytes / stages / bytes_per_tick),
          .lead = static_cast<uint32_t>(route.lead) * kTicksPerNs};
}

}  // namespace thinmm::sm90
