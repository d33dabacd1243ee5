// What a worker is started with.
#pragma once

#include <string>
#include <vector>

#include "harness/protocol/device_kind.hpp"
#include "reference/workload.hpp"

namespace thinmm::harness {

struct WorkerOptions {
  DeviceKind device = DeviceKind::kHost;
  // CandidateFile::path of each, for Context::candidate(index). Each is loaded when it is first asked for.
  std::vector<std::string> candidates;
  reference::Workload workload;
};

}  // namespace thinmm::harness
