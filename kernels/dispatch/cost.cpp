// The constants are a least-squares fit to the times that `thinmm tune --json` gave on an H200. They describe an SM, so
// they carry over to other Hopper cards, whose SM count, clusters and bandwidth come from the card.
#include "dispatch/cost.hpp"

#include <algorithm>
#include <cmath>

namespace thinmm::dispatch {
namespace {

constexpr double kDramEfficiency = 0.982;
constexpr double kSmBytesPerNs = 378;    // into one SM
constexpr double kL2BytesPerNs = 13200;  // into all of them, requests for one line being merged in part
constexpr double kLoadNs = 1150;
constexpr double kSentBytesPerNs = 26.1;
constexpr double kStoredBytesPerNs = 25.1;
constexpr double kStagedBytesPerNs = 78.3;

constexpr double kStreamStartNs = 2870;
constexpr double kBulkStartNs = 3110;
constexpr double kPackedStartNs = 3140;
constexpr double kPlainStartNs = 3260;
constexpr double kClusterNs = 364;
constexpr double kPeerNs = 32.1;
constexpr double kWaveNs = 1510;
constexpr double kCtaNs = 6.97;
constexpr double kWarpNs = 10.2;

// Of an SM's issue slots, for one warp's stage in the stream kernel.
constexpr double kStreamStageNs = 2.97;
constexpr double kStreamTileNs = 15.5;
constexpr double kStreamTileTokenNs = 0.166;
constexpr double kStreamTokenNs = 0.735;
constexpr double kAsyncTokenNs = 2.46;
constexpr double kWarpsToFillSm = 6.24;

// For one warpgroup's stage.
constexpr double kTensorNs = 0.0171;  // for each column and unit of width
constexpr double kPackedSerialNs = 362;
constexpr double kPackedDecodeNs = 164;
constexpr double kPlainSerialNs = 83.9;
constexpr double kPlainOperandNs = 18.6;

// What the busiest SM has to do.
struct Load {
  double ctas;
  double resident;  // at once
  double stages;    // of one CTA

  Load(const Route& route, const Geometry& g, const Card& card)
      : ctas(static_cast<double>(ceil_div<std::int64_t>(g.ctas(), card.cluster_sms[route.split]))),
        stages(ceil_div(g.tiling.steps, g.tiling.stride) * g.tiling.along) {
    constexpr std::uint32_t kReservedBytes = 1024;
    const std::uint32_t by_memory = (card.shared_bytes + kReservedBytes) / (g.shared_bytes + kReservedBytes);
    const std::uint32_t by_registers = (max_threads(route.config) + kWarpgroup) / g.threads();
    resident = std::min<double>(ctas, std::min(by_memory, by_registers));
  }
};

struct StageTime {
  double issue_ns;   // that a group's stage keeps the SM busy
  double serial_ns;  // that it takes the group itself
};

StageTime stage_time(const Route& route) {
  const double width = route.config.width;
  if (route.kernel() == Kernel::kStream) {
    const double copies = route.config.bulk != 0 ? 0 : kAsyncTokenNs / route.across;
    const double warp_ns = kStreamStageNs + route.config.tiles * (kStreamTileNs + kStreamTileTokenNs * width) +
                           (kStreamTokenNs + copies) * width;
    return {route.across * warp_ns, kWarpsToFillSm * warp_ns};
  }
  const double tensor_ns = kTensorNs * columns_per_stage(route.kernel()) * width;
  if (route.kernel() == Kernel::kPacked) {
    return {route.across * std::max(tensor_ns, kPackedDecodeNs), tensor_ns + kPackedSerialNs};
  }
  return {route.across * std::max(tensor_ns, tensor_ns / 2 + kPlainOperandNs), std::max(tensor_ns, kPlainSerialNs)};
}

double start_ns(const Config& config) {
  if (config.kernel == Kernel::kStream) return config.bulk != 0 ? kBulkStartNs : kStreamStartNs;
  return config.kernel == Kernel::kPacked ? kPackedStartNs : kPlainStartNs;
}

double epilogue_ns(const Geometry& g) {
  const double split = g.tiling.split;
  const double sums_bytes = 16.0 * g.out.tokens * g.out.chunks.value;
  return sums_bytes *
         (g.tiling.along / kStagedBytesPerNs + (split - 1) / split / kSentBytesPerNs + 0.5 / split / kStoredBytesPerNs);
}

// Limits that lie close together hinder each other, so this is somewhat more than the largest.
double soft_max(std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += limit * limit * limit * limit;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

double estimate_ns(const Route& route, const Geometry& geometry, const Card& card, const Operands& operands) {
  const sm90::Tiling& t = geometry.tiling;
  const Load load(route, geometry, card);
  const StageTime stage = stage_time(route);
  const double stages = load.ctas * load.stages;
  const double stage_bytes = t.w_load_bytes + t.x_load_bytes;
  const double dram_bytes = 1.0 * t.steps * geometry.call_tiles * t.w_load_bytes / t.cta_tiles +
                            2.0 * geometry.out.tokens * t.token_ctas.value * static_cast<double>(operands.k);
  const double stages_in_flight = load.resident * t.depth * (route.kernel() == Kernel::kStream ? t.along : 1);
  const double main_ns =
      soft_max({dram_bytes / (kDramEfficiency * card.dram_bytes_per_ns), stages * stage_bytes / kSmBytesPerNs,
                static_cast<double>(geometry.ctas()) * load.stages * stage_bytes / kL2BytesPerNs,
                stages * kLoadNs / stages_in_flight, stages * stage.issue_ns,
                stages * stage.serial_ns / (load.resident * t.along)});
  const double cluster_ns = t.split > 1 ? kClusterNs + kPeerNs * t.split : 0;
  const double cta_ns = kCtaNs + kWarpNs * geometry.threads() / kWarp + epilogue_ns(geometry);
  return start_ns(route.config) + main_ns + stage.serial_ns + cluster_ns + load.ctas * cta_ns +
         (std::ceil(load.ctas / load.resident) - 1) * kWaveNs;
}

}  // namespace thinmm::dispatch
