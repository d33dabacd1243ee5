// What the tests of conformance/ share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "conformance/candidate/candidate_file.hpp"
#include "conformance/checks/check_stage.hpp"

namespace thinmm::conformance {

// Why a test on this device cannot run; empty if it can.
inline std::string missing(DeviceKind device) {
  if (device == DeviceKind::kHost) return {};
  static const GpuProbe kProbe = probe_gpu();
  return kProbe.usable ? "" : "no usable GPU: " + kProbe.reason;
}

// Small enough for a naive kernel.
inline reference::Workload small_workload(DeviceKind device) {
  if (device == DeviceKind::kHost) return reference::workload_of_shapes({"48x256", "16x256:f32"});
  return reference::workload_of_shapes({"256x1024", "64x4096:f32"});
}

inline WorkerOptions with_test_candidate(const std::string& name, DeviceKind device = DeviceKind::kHost) {
  return {
      .device = device, .candidates = {library_path("candidates/" + name + ".so")}, .workload = small_workload(device)};
}

inline std::string failures_of(const CheckReport& report) {
  std::string text;
  for (const CheckResult& check : report.checks) {
    for (const FailedCase& failure : check.failures) text += check.name + "\n" + describe(failure);
  }
  return text;
}

inline std::string as_test_name(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace thinmm::conformance
