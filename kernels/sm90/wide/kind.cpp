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

uint32_t shared_rounds(const Geometry& g, const Card& card) {
  const JobGrid& jobs = g.jobs;
  return jobs.split > 1 ? ceil_div<uint32_t>(job_count(jobs) - jobs.alone, card.cluster_sms[jobs.split] / jobs.split)
                        : 0;
}

// Of the busiest SM.
uint32_t stages_of(const Geometry& g, const Card& card) {
  return rounds_alone(g) * g.tiling.steps + shared_rounds(g, card) * g.jobs.shared_stages;
}

// A cluster leaves after its one job, and the next takes its SMs.
void share_every_job(Geometry& g) {
  g.jobs.alone = 0;
  g.grid = {job_count(g.jobs) * g.jobs.split, 1, 1};
}

// Clusters share the last round's jobs, if there is one for each job. Otherwise the launch has no clusters.
void deal_jobs(const Card& card, Geometry& g) {
  JobGrid& jobs = g.jobs;
  const uint32_t count = job_count(jobs);
  const auto ctas = static_cast<uint32_t>(card.cluster_sms[jobs.split]);
  const uint32_t left_over = ctas > 0 ? count % ctas : 0;
  const bool can_share =
      jobs.split > 1 && jobs.split <= g.tiling.steps && left_over > 0 && left_over * jobs.split <= ctas;
  // Large clusters leave SMs idle. A route with runs has its split for their sake, so it may be better off without.
  if (can_share && (jobs.runs == 1 || count / ctas < ceil_div<uint32_t>(count, card.sms))) {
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
  // Ranks without a stage would only add zeros.
  if (config.sets > 1 || route.always != 0) jobs.split = std::min(jobs.split, geometry.tiling.steps);
  if (config.sets > 1) jobs.runs = jobs.split;
  const bool shares_every_job = route.always != 0 && jobs.split > 1 && setting.card.cluster_sms[jobs.split] > 0;
  shares_every_job ? share_every_job(geometry) : deal_jobs(setting.card, geometry);
  jobs.shared_stages = ceil_div(geometry.tiling.steps, std::max(jobs.split, jobs.runs));
  jobs.owned_strips = ceil_div<uint32_t>(config.width / kStripTokens, jobs.split);
  geometry.hints.schedule = schedule_of(route, setting.card, geometry, stages_of(geometry, setting.card));
  return WideLayout(config).has_room_for_inbox(config);
}

Route with_wide_hints(const Config& config, const Problem& problem) {
  const int streams = is_streamed(problem) ? 1 : 0;
  // Beside three warpgroups' weights the ring of x is too short to wait for DRAM.
  return {.config = config, .pace = 95, .lead = 200, .evict = streams, .warm = config.across > 2 ? streams : 0};
}

std::vector<Route> wide_routes(const Config& config, const Setting& setting) {
  Route route = with_wide_hints(config, setting.problem);
  const bool is_invariant = setting.operands.batch_invariant;
  if (config.sets > 1 && !is_invariant) return {};
  std::vector<Route> routes{route};
  route.always = is_invariant && config.sets == 1 ? 1 : 0;
  for (route.config.split = 2; route.config.split <= kMostSharers; ++route.config.split) {
    const std::optional<Geometry> geometry = lay_out(route, setting);
    if (geometry && (geometry->jobs.split > 1 || is_invariant)) routes.push_back(route);
  }
  return routes;
}

// The head ends with its last full round, or with a job for every cluster to share.
std::vector<Route> wide_routes_with_tails(const Config& config, const Setting& setting) {
  const auto& [card, operands, problem] = setting;
  Route route = with_wide_hints(config, problem);
  const std::optional<Geometry> whole = lay_out(route, setting);
  if (!whole || config.sets > 1) return {};
  std::vector<Route> routes;
  for (int& split = route.config.split; split <= kMostSharers && card.cluster_sms[split] > 0; ++split) {
    const auto clusters = static_cast<uint32_t>(card.cluster_sms[split] / split);
    const uint32_t full_turns = job_count(whole->jobs) / clusters;
    route.tail = tail_after(full_turns * clusters, *whole, operands, problem);
    route.always = operands.batch_invariant && split > 1 ? 1 : 0;
    if (route.tail > 0 && (route.always != 0 || (full_turns - 1) % split == 0)) routes.push_back(route);
  }
  return routes;
}

std::optional<Summation> wide_summation(const Route& route, const Operands& /*any*/) {
  if (route.config.split > 1 && route.config.sets == 1 && route.always == 0) return std::nullopt;
  return Summation{kWide, 1, route.config.split};
}

// Of a CTA with its operands at hand. Decoding hides behind the other warpgroups' products, if those are long enough.
double wide_stage_ns(const Config& config, const CostConstants& c) {
  constexpr double kSharpness = 10;
  const double tensor_ns = c.wide_tensor_ns * config.stage_columns() * config.width;
  if (config.across == 1) return soft_max({tensor_ns + c.wide_lone_gap_ns, c.wide_lone_serial_ns}, kSharpness);
  const double decode_ns = config.across == 2 ? c.wide_decode_of_two_ns : c.wide_decode_of_three_ns;
  // A second set of sums shortens the narrowest jobs' batches, and leaves the widest only one operand.
  double slowdown = 1;
  if (config.sets > 1) slowdown = config.width <= 144 ? 1.08 : (WideLayout(config).operands > 1 ? 1.01 : 1.04);
  return slowdown * config.across * soft_max({tensor_ns, c.wide_exposed_share * tensor_ns + decode_ns}, kSharpness);
}

double estimate_wide(const Config& config, const Geometry& geometry, const Setting& setting, const CostConstants& c) {
  const double split = geometry.jobs.split;
  const double stages = stages_of(geometry, setting.card);
  const double all_stages = 1.0 * job_count(geometry.jobs) * geometry.tiling.steps;
  const double bytes = stage_bytes(config, geometry, setting.operands);
  const double stage_ns = wide_stage_ns(config, c);
  const double crowding = 1 + c.wide_crowding * all_stages / (stages * setting.card.sms);
  const double read_ns = dram_ns(geometry, setting, c);
  const double even_ns = soft_max({read_ns, stages * stage_ns * crowding, stages * bytes / c.sm_bytes_per_ns,
                                   all_stages * bytes / c.wide_l2_bytes_per_ns});
  const double alone_share = 1.0 * geometry.jobs.alone / job_count(geometry.jobs);
  const double shared = shared_rounds(geometry, setting.card);
  const double main_ns =
      with_last_wave(even_ns, alone_share * read_ns, shared * geometry.jobs.shared_stages * stage_ns);
  const double outputs = 1.0 * config.width * config.rows();
  const double store_ns = 2 * outputs / c.wide_stored_bytes_per_ns;
  const double shared_job_ns =
      c.wide_cluster_ns + 4 * outputs * (split - 1) / split / c.wide_sent_bytes_per_ns + store_ns / split;
  // The tensor cores idle for most of a stage between two runs.
  const double job_ns = c.wide_job_ns + store_ns + 0.8 * (geometry.jobs.runs - 1) * stage_ns;
  return c.wide_start_ns + main_ns + stage_ns + rounds_alone(geometry) * job_ns + shared * shared_job_ns +
         std::max(shared - 1, 0.0) * (c.wave_ns + stage_ns);
}

}  // namespace

const HopperKind& wide_kind() {
  static const HopperKind kKind(
      {.compiled = kWideCompiled,
       .has_cache_hints = true,
       .hints = {{{&Route::pace, {0, 85, 95, 105}}, {&Route::lead, {0, 300}}}, {{&Route::warm, {0, 1}}}},
       .shared_bytes = shared_bytes_of<WideLayout>,
       .place = place_wide,
       .routes = wide_routes,
       .routes_with_tails = wide_routes_with_tails,
       .summation = wide_summation,
       .estimate_ns = estimate_wide});
  return kKind;
}

}  // namespace thinmm::sm90
