// Why a request got no answer, or a case ended early.
#pragma once

#include <stdexcept>
#include <string>

namespace thinmm::harness {

class WorkerFailure : public std::runtime_error {
 public:
  WorkerFailure(const std::string& kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  // As in Verdict::kind. Of a request: "hang"; "fault" or "status" for a DeviceError or a Refusal; else "crash".
  [[nodiscard]] const char* kind() const { return kind_.what(); }

 private:
  std::runtime_error kind_;  // a string whose copy cannot throw
};

}  // namespace thinmm::harness
