// The worker's end: named handlers, and what they can reach.
// cli/worker/handlers.cpp lists the requests.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/protocol/worker_options.hpp"
#include "harness/server/candidate/candidate.hpp"
#include "harness/server/device/device.hpp"
#include "harness/server/run/data_cache.hpp"

namespace thinmm::harness {

class Bench;
class Context;

using CandidateLoader = std::function<std::unique_ptr<Candidate>(const std::string& path, Context& context)>;

// Lives as long as the process.
class Context {
 public:
  Context(WorkerOptions options, CandidateLoader load_python);
  ~Context();

  [[nodiscard]] const WorkerOptions& options() const { return options_; }
  Device& device() { return *device_; }
  Candidate& candidate(std::size_t index);
  DataCache& data() { return data_; }
  // Where cases run, on the first candidate.
  Bench& bench();

 private:
  WorkerOptions options_;
  CandidateLoader load_python_;
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Candidate>> candidates_;
  DataCache data_;
  std::unique_ptr<Bench> bench_;
};

// An exception ends the process and reaches the parent as a WorkerFailure or an InputError.
using Handler = nlohmann::json (*)(Context& context, const nlohmann::json& arguments);

struct NamedHandler {
  std::string_view request;
  Handler handler;
};

// From any thread, during a request: the deadline starts again. The next silence may last this long, if that is more,
// as for a candidate's own compiler.
void renew_deadline(double seconds = 0);

// Serves requests on the file descriptor that the parent opened, until the parent closes it. Returns an exit status.
// `load_python` loads the .py candidates; it may be empty.
int serve(std::span<const NamedHandler> handlers, const CandidateLoader& load_python);

}  // namespace thinmm::harness
