#include "sm90/parts/cost.hpp"

#include <algorithm>
#include <cmath>

namespace thinmm::sm90 {
namespace {

// On the bytes of rows that do not start on a line, as measured on 3000 x 7000.
constexpr double kStraddleFactor = 2.37;

constexpr double kKeptBytes = 32 << 20;  // of Hopper's 50 MiB of L2

// What the busiest SM has to do.
struct SmWork {
  double ctas;
  double resident;  // at once
  double stages;    // of one CTA

  SmWork(const Config& config, const Geometry& g, const Card& card)
      : ctas(static_cast<double>(ceil_div<std::int64_t>(g.ctas(), card.cluster_sms[config.split]))),
        stages(ceil_div<std::uint32_t>(g.tiling.steps, config.along * config.split) * config.along) {
    constexpr int kReservedBytes = 1024;
    constexpr int kThreadsThatFitRegisters = 640;
    const auto cta_bytes = static_cast<int>(g.shared_bytes);
    const int by_memory = (card.shared_bytes + kReservedBytes) / (cta_bytes + kReservedBytes);
    resident = std::clamp<double>(std::min(by_memory, kThreadsThatFitRegisters / config.threads()), 1, ctas);
  }
};

double epilogue_ns(const Config& config, const Operands& operands, const CostConstants& c) {
  const double split = config.split;
  const double outputs = 1.0 * config.tokens() * config.rows();
  const double sums_bytes = 4 * outputs / operands.terms();
  return sums_bytes * ((config.along - 1) / c.staged_bytes_per_ns + (split - 1) / split / c.sent_bytes_per_ns) +
         2 * outputs / split / c.stored_bytes_per_ns;
}

}  // namespace

double estimate_in_waves(const CtaCost& cta, const Config& config, const Geometry& geometry, const Setting& setting,
                         const CostConstants& constants) {
  const SmWork sm(config, geometry, setting.card);
  const double stages = sm.ctas * sm.stages;
  const double bytes = stage_bytes(config, geometry, setting.operands);
  const double l2_bytes_per_ns = config.split > 1 ? constants.cluster_l2_bytes_per_ns : constants.l2_bytes_per_ns;
  const double read_ns = dram_ns(geometry, setting, constants);
  const double even_ns = soft_max({read_ns, stages * bytes / cta.sm_bytes_per_ns,
                                   static_cast<double>(geometry.ctas()) * sm.stages * bytes / l2_bytes_per_ns,
                                   stages * constants.load_ns / (sm.resident * cta.stages_in_flight),
                                   stages * cta.issue_ns, stages * cta.serial_ns / (sm.resident * config.along)});
  const double full_waves = std::ceil(sm.ctas / sm.resident) - 1;
  const double full_share =
      full_waves * sm.resident * setting.card.cluster_sms[config.split] / static_cast<double>(geometry.ctas());
  const double lone_ns = sm.stages * soft_max({bytes / cta.sm_bytes_per_ns, constants.load_ns / cta.stages_in_flight,
                                               cta.issue_ns, cta.serial_ns / config.along});
  const double main_ns = with_last_wave(even_ns, full_share * read_ns, lone_ns);
  const double cluster_ns = config.split > 1 ? constants.cluster_ns + constants.peer_ns * config.split : 0;
  // A wave goes through all tokens, so an x that L2 cannot keep comes from DRAM in each.
  const double x_bytes = 2.0 * static_cast<double>(setting.problem.m * setting.operands.k);
  const double wave_ns = constants.wave_ns + (x_bytes > kKeptBytes ? x_bytes / setting.card.dram_bytes_per_ns : 0);
  return cta.start_ns + main_ns + cta.serial_ns + cluster_ns +
         sm.ctas * epilogue_ns(config, setting.operands, constants) + full_waves * wave_ns;
}

double stage_bytes(const Config& config, const Geometry& geometry, const Operands& operands) {
  const double row_factor = operands.k % kSwizzleColumns != 0 ? kStraddleFactor : 1;
  const double w_factor = geometry.reads_plain ? row_factor : 1;
  return w_factor * geometry.tiling.cta_tiles * geometry.tile_bytes +
         2 * row_factor * geometry.tiling.cta_tokens * config.stage_columns();
}

double dram_ns(const Geometry& geometry, const Setting& setting, const CostConstants& constants) {
  const Tiling& t = geometry.tiling;
  const double bytes = 1.0 * t.steps * geometry.call_tiles * geometry.tile_bytes +
                       2.0 * t.cta_tokens * geometry.jobs.token_jobs * static_cast<double>(setting.operands.k);
  return bytes / (constants.dram_efficiency * setting.card.dram_bytes_per_ns);
}

}  // namespace thinmm::sm90
