#include "dispatch/cost.hpp"

#include <algorithm>
#include <cmath>

namespace thinmm::dispatch {

double estimate_ns(const Route& route, const Geometry& g, const Card& card, const Operands& operands) {
  const sm90::Tiling& t = g.tiling;
  const bool stream = route.kernel() == Kernel::kStream;
  const bool plain = route.kernel() == Kernel::kPlain;
  const double weight_bytes = plain ? 2 : 1.52;
  const double rows = t.cta_tiles * 8.0;
  const double columns = std::ceil(t.steps / double(t.split * t.along)) * t.along * columns_per_stage(route.kernel());
  const double load = std::ceil(double(g.ctas()) / card.cluster_sms[t.split]);
  const double resident = std::min({load, std::floor((card.shared_bytes + 1024.0) / (g.shared_bytes + 1024)),
                                    std::floor(1.0 * max_threads(route.config) / g.threads())});
  const double dram = (g.call_tiles * 8.0 * weight_bytes + 2.0 * g.out.tokens * t.token_ctas.value) * operands.k /
                      (0.94 * card.dram_bytes_per_ns);
  const double bytes = load * columns * (rows * weight_bytes + 2.0 * g.out.tokens);
  const double tensor = load * columns * route.config.width * (stream ? rows * 2 : t.across * 64.0) / 3500;
  const double groups = t.across * t.along * resident;
  const double serial = stream ? load * columns * rows / 1024 * (60 + 2.0 * route.config.width) / std::min(groups, 10.0)
                        : plain ? 0
                                : load * columns / 128 * t.across * (200 + 2.2 * route.config.width) / groups;
  const double in_flight = resident * t.depth * (stream ? t.along : 1) * columns_per_stage(route.kernel()) *
                           (rows * weight_bytes + 2.0 * g.out.tokens);
  const double main = std::pow(std::pow(dram, 4) + std::pow(bytes / 130, 4) + std::pow(tensor, 4) +
                                   std::pow(serial, 4) + std::pow(bytes / in_flight * 700, 4),
                               0.25);
  const double sent = g.out.tokens * g.out.chunks.value * 16.0 * (t.split - 1) / t.split;
  return 1800 + main + (t.split > 1 ? 300 : 0) +
         load * (sent + g.out.tokens * g.out.chunks.value * 8.0 / t.split) / 30 + std::ceil(load / resident) * 600;
}

}  // namespace thinmm::dispatch
