// From a call on a layer of experts to kernel launches.
#pragma once

#include <cuda_runtime_api.h>
#include <thinmm/experts.h>

#include "sm90/experts/schedule.hpp"

namespace thinmm::sm90::experts {

// On the current device. Loading a kernel at its first launch could synchronise.
void load_kernels(thinmm_activation activation);

// `sms` only sizes a grid: fewer may be there.
void launch(const format::PackedExperts& layer, thinmm_activation activation, const Schedule& schedule,
            const thinmm_experts_call& call, int sms, cudaStream_t stream);

}  // namespace thinmm::sm90::experts
