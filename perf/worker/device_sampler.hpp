#pragma once

#include <memory>

#include "harness/server/serve.hpp"
#include "perf/sampling/sampler.hpp"
#include "perf/sampling/setup.hpp"

namespace thinmm::perf {

// Times the context's candidates, in the order of Side, on its device.
std::unique_ptr<Sampler> make_device_sampler(harness::Context& context, const Setup& setup);

}  // namespace thinmm::perf
