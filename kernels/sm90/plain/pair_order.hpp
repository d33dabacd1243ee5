// Keeps neighbouring jobs of the paired plain kernel in one GPC, where the hardware merges their requests.
//
// A launch without clusters puts neighbouring CTAs there by itself. Clusters are dealt out to the GPCs in turn, and
// unmerged requests make the kernel a third slower. The order changes no result.
#pragma once

#include <array>
#include <cstdint>

#include "sm90/parts/params.hpp"

namespace thinmm::sm90 {

constexpr std::uint32_t kOrderedPairs = 66;  // that 132 SMs run at once

// Aligned, so that a kernel reads both with one load.
struct alignas(2) PairJob {
  std::uint8_t token_job = 0;
  std::uint8_t row_job = 0;
};

// By a cluster's index in the launch. Later clusters keep the job of their place in the grid.
using PairOrder = std::array<PairJob, kOrderedPairs>;

PairOrder order_pairs(const JobGrid& jobs);

}  // namespace thinmm::sm90
