// What a captured graph holds.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/server/device/device.hpp"

namespace thinmm::perf {

// To be timed; empty if it is fit.
std::optional<std::string> why_unfit(const harness::Graph& graph);

struct Launch {
  std::uintptr_t function = 0;
  std::array<unsigned, 3> grid{};

  auto operator<=>(const Launch&) const = default;
};

// For the tuner, as cuBLASLt does not say when its heuristic changes its mind.
std::vector<Launch> launches_of(const harness::Graph& graph);

}  // namespace thinmm::perf
