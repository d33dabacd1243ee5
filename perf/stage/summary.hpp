// From samples to figures: shapes, loads, the score and the control.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "perf/floors/floors.hpp"
#include "perf/result/result.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

inline constexpr std::array<std::int64_t, 4> kDecodeTokens{1, 4, 16, 32};

// Whether the layer reads 16 MiB or more at each of kDecodeTokens.
bool is_large(const reference::Layer& layer);

// The M at which a layer is timed by itself, the sweep aside.
std::vector<std::int64_t> scored_tokens(const reference::Workload& workload, const reference::Layer& layer,
                                        const Floors& floors);

struct SampledPoint {
  Point point;
  PointSamples samples;
};

// Each point needs pairs and a control from two groups.
// Fills in result's shapes, loads, score, large_matrices and control, going by its mode, model and environment.
void summarise(const reference::Workload& workload, const std::vector<SampledPoint>& points,
               const Resampled& replay_cost_us, const Floors& floors, Result& result);

Figure summarise_point(const reference::Workload& workload, const SampledPoint& point, const Resampled& replay_cost_us);

}  // namespace thinmm::perf
