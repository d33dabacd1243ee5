// Tells which kernels a captured call launches, as cuBLASLt does not say when its heuristic changes its mind.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

#include "harness/server/device/device.hpp"

namespace thinmm::perf {

struct Launch {
  std::uintptr_t function = 0;
  std::array<unsigned, 3> grid{};

  auto operator<=>(const Launch&) const = default;
};

std::vector<Launch> launches_of(const harness::Graph& graph);

}  // namespace thinmm::perf
