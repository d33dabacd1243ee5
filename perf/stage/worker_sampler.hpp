#pragma once

#include <memory>
#include <string>

#include "conformance/candidate/candidate_file.hpp"
#include "perf/stage/sampler.hpp"
#include "perf/worker/setup.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

// Samples in a worker process of its own. baseline is "stock", "tuned" or a path.
// Throws reference::InputError if it cannot be found or compiled.
std::unique_ptr<Sampler> make_worker_sampler(conformance::DeviceKind device, const reference::Workload& workload,
                                             const conformance::CandidateFile& candidate, const std::string& baseline,
                                             Setup setup);

}  // namespace thinmm::perf
