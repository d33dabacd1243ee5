#include "sm90/plain/pair_order.hpp"

namespace thinmm::sm90 {
namespace {

// The clusters of a launch on an idle card, GPC by GPC, as their SMs' ids show on the H100 SXM and the H200. The first
// four go to SMs that no larger cluster can use. The turn may start at any GPC, which leaves most neighbours together.
constexpr auto kPairsByGpc = [] {
  constexpr std::uint8_t kLonePairs = 4;
  constexpr std::array kPairsInGpc{4, 8, 8, 8, 8, 8, 9, 9};
  std::array<std::uint8_t, kOrderedPairs> clusters{};
  auto* next = clusters.begin();
  for (std::size_t wanted = 0; wanted < kPairsInGpc.size(); ++wanted) {
    std::uint8_t cluster = kLonePairs;
    for (int turn = 0; turn < kPairsInGpc[wanted]; ++turn) {
      for (std::size_t gpc = 0; gpc < kPairsInGpc.size(); ++gpc) {
        if (gpc == wanted) *next++ = cluster;
        if (turn < kPairsInGpc[gpc]) ++cluster;
      }
    }
  }
  for (std::uint8_t cluster = 0; cluster < kLonePairs; ++cluster) *next++ = cluster;
  return clusters;
}();

}  // namespace

PairOrder order_pairs(const JobGrid& jobs) {
  const std::uint64_t clusters = std::uint64_t{jobs.token_jobs} * jobs.row_jobs;
  PairOrder order;
  std::uint32_t job = 0;
  for (const std::uint8_t cluster : kPairsByGpc) {
    if (cluster >= clusters) continue;
    order[cluster] = {static_cast<std::uint8_t>(job % jobs.token_jobs),
                      static_cast<std::uint8_t>(job / jobs.token_jobs)};
    ++job;
  }
  return order;
}

}  // namespace thinmm::sm90
