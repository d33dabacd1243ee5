// What tests that start a worker share.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "harness/client/candidate_file.hpp"
#include "harness/client/worker.hpp"

namespace thinmm::harness {

// Why a test on this device cannot run; empty if it can.
inline std::string missing(DeviceKind device) {
  if (device == DeviceKind::kHost) return {};
  static const GpuProbe kProbe = probe_gpu();
  return kProbe.usable ? "" : "no usable GPU: " + kProbe.reason;
}

struct NeedsGpu : testing::Test {
  void SetUp() override {
    if (const std::string reason = missing(DeviceKind::kCuda); !reason.empty()) GTEST_SKIP() << reason;
  }
};

// Small enough for a naive kernel.
inline reference::Workload small_workload(DeviceKind device) {
  if (device == DeviceKind::kHost) return reference::workload_of_shapes({"48x256", "16x256:f32"});
  return reference::workload_of_shapes({"256x1024", "64x4096:f32"});
}

inline WorkerOptions with_test_candidate(const std::string& name, DeviceKind device = DeviceKind::kHost) {
  return {
      .device = device, .candidates = {library_path("candidates/" + name + ".so")}, .workload = small_workload(device)};
}

// For a candidate that has only experts.
inline WorkerOptions with_test_experts(const std::string& name, DeviceKind device = DeviceKind::kHost) {
  WorkerOptions options = with_test_candidate(name, device);
  options.workload.loads = {1, 9};
  options.workload.layers = {{.name = "experts", .n = 72, .k = 72, .experts = reference::Experts{6, 40, 2}}};
  return options;
}

// libthinmm, or the candidate that THINMM_CANDIDATE names, on the default workload.
struct CandidateUnderTest {
  explicit CandidateUnderTest(DeviceKind device)
      : file(resolve_candidate(name, device)),
        worker({.device = device, .candidates = {file.path}, .workload = reference::load_workload("muse")}) {}

  std::string name = std::getenv("THINMM_CANDIDATE") != nullptr ? std::getenv("THINMM_CANDIDATE") : "";
  CandidateFile file;
  Worker worker;
};

}  // namespace thinmm::harness
