// The parent's end of the process in which a candidate runs. The parent never loads a candidate or starts CUDA.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "harness/protocol/traits.hpp"
#include "harness/protocol/worker_failure.hpp"
#include "harness/protocol/worker_options.hpp"

namespace thinmm::harness {

class Process;

// Starts its process on the first request, and a new one on the request after a failure. One thread at a time.
class Worker {
 public:
  explicit Worker(WorkerOptions options);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Runs the handler of that name. The deadline is the longest silence: each renew_deadline() renews it.
  // Throws WorkerFailure, or support::InputError if the handler did (an unloadable candidate, for one).
  nlohmann::json request(const std::string& name, const nlohmann::json& arguments, double deadline_seconds);

  // Loads that candidate within the deadline for loading, and throws like request().
  Traits load(std::size_t index);
  // Of the first candidate, which it loads.
  Traits traits();

  // Has the worker release all that it holds and exit. Throws WorkerFailure if that crashes or hangs.
  // A handler that keeps plans of its own releases them in last_request.
  void finish(const std::string& last_request = "");

  // Ends the process however it may go, and frees the GPU of it. The next request starts another.
  void stop();

  [[nodiscard]] const WorkerOptions& options() const { return options_; }

 private:
  // Says how the process ended.
  std::string end(double grace_seconds);
  nlohmann::json next_message(double seconds);
  nlohmann::json ask(const std::string& name, const nlohmann::json& arguments, double deadline_seconds);
  [[nodiscard]] double deadline_or(double usual_seconds) const;

  WorkerOptions options_;
  std::unique_ptr<Process> process_;
  std::optional<Traits> traits_;
};

struct GpuProbe {
  bool usable = false;
  std::string name;    // if it is
  int capability = 0;  // 90 for sm_90
  std::string reason;  // if it is not
};

// Asks a worker of its own.
GpuProbe probe_gpu();

}  // namespace thinmm::harness
