// What a worker is started with.
#pragma once

#include <cstdlib>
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
  // For loading a candidate and for tearing down; 0: a default. Only the parent reads it.
  double deadline_seconds = 0;
  // Otherwise a candidate's experts are judged even if the workload has none. Only the parent reads it.
  bool without_experts = false;
};

// The deadline of a step that may compile, in either process.
inline double compile_seconds() {
  constexpr double kUsual = 300;
  const char* given = std::getenv("THINMM_COMPILE_SECONDS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  const double seconds = given == nullptr ? 0 : std::strtod(given, nullptr);
  return seconds > 0 ? seconds : kUsual;
}

}  // namespace thinmm::harness
