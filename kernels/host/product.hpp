#pragma once

#include <thinmm/thinmm.h>

#include "plan/weights.hpp"

namespace thinmm::host {

// The projection on the CPU, from the packed copy where there is one. A row's bits do not depend on the batch.
void project(const Weights& weights, const thinmm_call& call, bool f32_output);

}  // namespace thinmm::host
