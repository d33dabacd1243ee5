#pragma once

#include <memory>
#include <string>

#include "harness/client/candidate_file.hpp"
#include "perf/sampling/sampler.hpp"
#include "perf/sampling/setup.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

// Whether a baseline's name stands for our own library, used in a certain way.
bool is_libthinmm(const std::string& baseline);

// baseline is "stock", such a name, or a path. Throws support::InputError if it cannot be found or compiled.
harness::CandidateFile resolve_baseline(const std::string& baseline, harness::DeviceKind device);

// Samples in a worker process of its own. The deadline is that of harness::WorkerOptions.
std::unique_ptr<Sampler> make_worker_sampler(harness::DeviceKind device, const reference::Workload& workload,
                                             const harness::CandidateFile& candidate,
                                             const harness::CandidateFile& baseline, const Setup& setup,
                                             double deadline_seconds = 0);

}  // namespace thinmm::perf
