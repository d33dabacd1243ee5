// A layer of experts on the CPU, for THINMM_HOST plans. A token's bits never depend on its batch.
#pragma once

#include "plan/expert_weights.hpp"

namespace thinmm::host {

void run_experts(const ExpertWeights& weights, thinmm_activation activation, const thinmm_experts_call& call);

}  // namespace thinmm::host
