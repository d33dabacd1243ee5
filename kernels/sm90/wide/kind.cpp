#include "sm90/kernels.hpp"
#include "sm90/parts/cost.hpp"
#include "sm90/parts/hopper_kind.hpp"
#include "sm90/wide/configs.hpp"
#include "sm90/wide/layout.hpp"

namespace thinmm::sm90 {
namespace {

using std::uint32_t;

constexpr int kMostSharers = 4;

uint32_t job_count(const JobGrid& jobs) { return jobs.token_jobs * jobs.row_jobs; }
uint32_t rounds_alone(const Geometry& g) { return ceil_div(g.jobs.alone, g.grid[0]); }

// Of the busiest CTA.
uint32_t stages_of(const Geometry& g) {
  return rounds_alone(g) * g.tiling.steps + (g.jobs.split > 1 ? g.jobs.shared_stages : 0);
}

// Clusters share the last round's jobs, if there is one for each job. Otherwise the launch has no clusters.
void deal_jobs(const Card& card, Geometry& g) {
  JobGrid& jobs = g.jobs;
  const uint32_t count = job_count(jobs);
  const auto ctas = static_cast<uint32_t>(card.cluster_sms[jobs.split]);
  const uint32_t left_over = count % ctas;
  if (jobs.split > 1 && jobs.split <= g.tiling.steps && left_over > 0 && left_over * jobs.split <= ctas) {
    jobs.alone = count - left_over;
    g.grid = {std::min(ctas, count * jobs.split), 1, 1};
    return;
  }
  jobs.split = 1;
  jobs.alone = count;
  // No more CTAs than the rounds need: each then has the same work, and the same share of DRAM.
  g.grid = {ceil_div(count, ceil_div<uint32_t>(count, card.sms)), 1, 1};
}

bool place_wide(const Route& route, const Setting& setting, Geometry& geometry) {
  constexpr uint32_t kBandTokens = 2048;
  // Keeps band_inverse exact for every job's index, which is below 2^25.
  constexpr uint32_t kMostBandJobs = 32;
  const Config& config = route.config;
  JobGrid& jobs = geometry.jobs;
  geometry.tiling.cta_tokens = static_cast<uint32_t>(std::min<std::int64_t>(config.width, setting.problem.m));
  const uint32_t bands =
      ceil_div(jobs.token_jobs, std::min(ceil_div<uint32_t>(kBandTokens, config.width), kMostBandJobs));
  jobs.band = ceil_div(jobs.token_jobs, bands);
  jobs.band_inverse = ceil_div(uint32_t{1} << 31, jobs.band);
  deal_jobs(setting.card, geometry);
  jobs.shared_stages = ceil_div(geometry.tiling.steps, jobs.split);
  jobs.owned_strips = ceil_div<uint32_t>(config.width / kStripTokens, jobs.split);
  geometry.hints.schedule = schedule_of(route, setting.card, geometry, stages_of(geometry));
  return WideLayout(config).has_room_for_inbox(config);
}

Route with_wide_hints(const Config& config, const Problem& problem) {
  constexpr std::int64_t kMostStreamedTokens = 160;
  const int is_streamed = problem.m <= kMostStreamedTokens ? 1 : 0;
  // Beside three warpgroups' weights the ring of x is too short to wait for DRAM.
  return {.config = config, .pace = 95, .lead = 200, .evict = is_streamed, .warm = config.across > 2 ? is_streamed : 0};
}

std::vector<Route> wide_routes(const Config& config, const Setting& setting) {
  Route route = with_wide_hints(config, setting.problem);
  std::vector<Route> routes{route};
  for (route.config.split = 2; route.config.split <= kMostSharers; ++route.config.split) {
    const std::optional<Geometry> geometry = lay_out(route, setting);
    if (geometry && geometry->jobs.split > 1) routes.push_back(route);
  }
  return routes;
}

// The head ends with its last full round, or with a job for every cluster to share.
std::vector<Route> wide_routes_with_tails(const Config& config, const Setting& setting) {
  const auto& [card, operands, problem] = setting;
  Route route = with_wide_hints(config, problem);
  const std::optional<Geometry> whole = lay_out(route, setting);
  if (!whole) return {};
  std::vector<Route> routes;
  for (int& split = route.config.split; split <= kMostSharers && card.cluster_sms[split] > 0; ++split) {
    const auto clusters = static_cast<uint32_t>(card.cluster_sms[split] / split);
    const uint32_t full_turns = job_count(whole->jobs) / clusters;
    route.tail = tail_after(full_turns * clusters, *whole, operands, problem);
    if (route.tail > 0 && (full_turns - 1) % split == 0) routes.push_back(route);
  }
  return routes;
}

// Of a CTA with its operands at hand. Decoding hides behind the other warpgroups' products, if those are long enough.
double wide_stage_ns(const Config& config, const CostConstants& c) {
  constexpr double kSharpness = 10;
  const double tensor_ns = c.wide_tensor_ns * config.stage_columns() * config.width;
  if (config.across == 1) return soft_max({tensor_ns + c.wide_lone_gap_ns, c.wide_lone_serial_ns}, kSharpness);
  const double decode_ns = config.across == 2 ? c.wide_decode_of_two_ns : c.wide_decode_of_three_ns;
  return config.across * soft_max({tensor_ns, c.wide_exposed_share * tensor_ns + decode_ns}, kSharpness);
}

double estimate_wide(const Config& config, const Geometry& geometry, const Setting& setting, const CostConstants& c) {
  const double split = geometry.jobs.split;
  const double stages = stages_of(geometry);
  const double all_stages = 1.0 * job_count(geometry.jobs) * geometry.tiling.steps;
  const double bytes = stage_bytes(config, geometry, setting.operands);
  const double stage_ns = wide_stage_ns(config, c);
  const double crowding = 1 + c.wide_crowding * all_stages / (stages * setting.card.sms);
  const double main_ns = soft_max({dram_ns(geometry, setting, c), stages * stage_ns * crowding,
                                   stages * bytes / c.sm_bytes_per_ns, all_stages * bytes / c.wide_l2_bytes_per_ns});
  const double outputs = 1.0 * config.width * config.rows();
  const double store_ns = 2 * outputs / c.wide_stored_bytes_per_ns;
  const double shared_job_ns =
      c.wide_cluster_ns + 4 * outputs * (split - 1) / split / c.wide_sent_bytes_per_ns + store_ns / split;
  return c.wide_start_ns + main_ns + stage_ns + rounds_alone(geometry) * (c.wide_job_ns + store_ns) +
         (split > 1 ? shared_job_ns : 0);
}

}  // namespace

const HopperKind& wide_kind() {
  static const HopperKind kKind({.compiled = kWideCompiled,
                                 .has_cache_hints = true,

                                 .hints = {{{&Route::pace, {0, 85, 95, 105}}, {&Route::lead, {0, 300}}},
                                           {{&Route::warm, {0, 1}}, {&Route::evict, {0, 1}}}},
                                 .shared_bytes = shared_bytes_of<WideLayout>,
                                 .place = place_wide,
                                 .routes = wide_routes,
                                 .routes_with_tails = wide_routes_with_tails,
                                 .estimate_ns = estimate_wide});
  return kKind;
}

}  // namespace thinmm::sm90
