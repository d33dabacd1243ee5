#pragma once

#include <functional>
#include <vector>

#include "perf/sampling/sampler.hpp"

namespace thinmm::perf {

// The kernels that ran inside graphs during one call of replay, longest first, through CUPTI. Times are medians
// over several calls. Throws support::InputError where CUPTI is missing or refuses.
std::vector<KernelTime> trace_kernels(const std::function<void()>& replay);

}  // namespace thinmm::perf
