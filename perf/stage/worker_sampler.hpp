#pragma once

#include <memory>
#include <string>

#include "harness/client/candidate_file.hpp"
#include "perf/sampling/sampler.hpp"
#include "perf/sampling/setup.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

// Samples in a worker process of its own. baseline is "stock", "tuned" or a path.
// Throws support::InputError if it cannot be found or compiled.
std::unique_ptr<Sampler> make_worker_sampler(harness::DeviceKind device, const reference::Workload& workload,
                                             const harness::CandidateFile& candidate, const std::string& baseline,
                                             Setup setup);

}  // namespace thinmm::perf
