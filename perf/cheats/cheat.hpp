#pragma once

#include <memory>

#include "perf/baselines/plan.hpp"
#include "perf/cheats/trick.hpp"

namespace thinmm::perf {

// Both take BF16 weights whose K is a multiple of 8.
std::unique_ptr<thinmm_plan> make_host_cheat(Trick trick, const thinmm_weights& weights);
std::unique_ptr<thinmm_plan> make_gpu_cheat(Trick trick, const thinmm_weights& weights);

}  // namespace thinmm::perf
