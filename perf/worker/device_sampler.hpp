#pragma once

#include <memory>

#include "conformance/worker/serve.hpp"
#include "perf/stage/sampler.hpp"
#include "perf/worker/setup.hpp"

namespace thinmm::perf {

// Times the context's candidates, in the order of Side, on its device.
std::unique_ptr<Sampler> make_device_sampler(conformance::Context& context, const Setup& setup);

}  // namespace thinmm::perf
