// The parent's end of the process in which a candidate runs. The parent never loads a candidate or starts CUDA.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "conformance/candidate/traits.hpp"
#include "conformance/device/device.hpp"
#include "reference/workload.hpp"

namespace thinmm::conformance {

struct WorkerOptions {
  DeviceKind device = DeviceKind::kHost;
  // CandidateFile::path of each, for Context::candidate(index). Each is loaded when it is first asked for.
  std::vector<std::string> candidates;
  reference::Workload workload;
};

class WorkerFailure : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kCrash,    // it died
    kHang,     // it missed its deadline
    kFault,    // a DeviceError: a CUDA fault, or no GPU
    kRefusal,  // a Refusal that the handler did not catch
    kError     // any other exception
  };

  WorkerFailure(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Starts its process on the first request, and a new one on the request after a failure. One thread at a time.
class Worker {
 public:
  using OnProgress = std::function<void(const nlohmann::json&)>;

  explicit Worker(WorkerOptions options);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Runs the handler of that name. The deadline is the longest silence: each report_progress() renews it.
  // Throws WorkerFailure, or reference::InputError if the handler did (an unloadable candidate, for one).
  nlohmann::json request(const std::string& name, const nlohmann::json& arguments, double deadline_seconds,
                         const OnProgress& on_progress = {});

  // Of the first candidate. Loads it, and throws like request().
  Traits traits();

  // Ends the process, and frees the GPU of it. The next request starts another.
  void stop();

  [[nodiscard]] const WorkerOptions& options() const { return options_; }

 private:
  struct State;

  WorkerOptions options_;
  std::unique_ptr<State> state_;
};

struct GpuProbe {
  bool usable = false;
  std::string name;    // if it is
  int capability = 0;  // 90 for sm_90
  std::string reason;  // if it is not
};

// Asks a worker of its own.
GpuProbe probe_gpu();

}  // namespace thinmm::conformance
