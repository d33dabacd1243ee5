// The worker's end: named handlers, and what they can reach.
//
// To add a request, put a file with
//   const HandlerRegistration kTime("time", handle_time);
// into the worker: target_sources(thinmm_worker PRIVATE that_file.cpp), and link what it needs to thinmm_worker.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "conformance/candidate/candidate.hpp"
#include "conformance/device/device.hpp"
#include "conformance/run/data_cache.hpp"
#include "conformance/worker/worker.hpp"

namespace thinmm::conformance {

class Bench;

// Lives as long as the process.
class Context {
 public:
  virtual ~Context() = default;

  [[nodiscard]] virtual const WorkerOptions& options() const = 0;
  virtual Device& device() = 0;
  virtual Candidate& candidate(std::size_t index) = 0;
  virtual DataCache& data() = 0;
  // Where cases run, on the first candidate.
  virtual Bench& bench() = 0;
};

// An exception ends the process and reaches the parent as a WorkerFailure or an InputError.
using Handler = nlohmann::json (*)(Context& context, const nlohmann::json& arguments);

struct HandlerRegistration {
  HandlerRegistration(const char* request, Handler function) noexcept;

  const char* name;
  Handler handler;
  const HandlerRegistration* next;
};

// From any thread, during a request. The parent's on_progress gets the value, and the deadline starts again.
void report_progress(const nlohmann::json& progress);

// Grants the next silence this long, if the deadline is shorter: for a candidate's own compiler. 0 ends the grant.
void extend_deadline(double seconds);

using CandidateLoader = std::function<std::unique_ptr<Candidate>(const std::string& path, Context& context)>;

// Serves requests on the file descriptor that the parent opened, until the parent closes it. Returns an exit status.
// `load_python` loads the .py candidates; it may be empty.
int serve(const CandidateLoader& load_python);

}  // namespace thinmm::conformance

// serve() without Python: what bin/thinmm-worker calls in lib/libthinmm_worker.so.
extern "C" __attribute__((visibility("default"))) int thinmm_worker_main();
