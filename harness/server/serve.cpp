#include "harness/server/serve.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "harness/protocol/channel.hpp"
#include "harness/protocol/messages.hpp"
#include "harness/server/run/bench.hpp"
#include "support/cleanup.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

using nlohmann::json;

Handler find_handler(std::span<const NamedHandler> handlers, const std::string& name) {
  const auto found = std::ranges::find(handlers, name, &NamedHandler::request);
  if (found == handlers.end()) throw std::logic_error("the worker has no handler named " + name);
  return found->handler;
}

void tell_parent(const json& message) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  send_json(kChildSocket, message);
}

// Otherwise a hung candidate would hold the GPU for ever once its parent is killed.
void end_soon_after_parent() {
  std::thread([] {
    pollfd hangup{kChildSocket, 0, 0};
    while (poll(&hangup, 1, -1) < 0 && errno == EINTR) {
    }
    std::this_thread::sleep_for(std::chrono::seconds(10));
    support::kill_session(getpid());
    _exit(1);
  }).detach();
}

// Each case makes and drops megabytes of matrices, and faulting their pages in anew would take longer than the case.
void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);
}

void require_operations(const Traits& traits, const reference::Workload& workload, const std::string& path) {
  for (const reference::Layer& layer : workload.layers) {
    if (layer.experts ? traits.has_experts : traits.has_projection) continue;
    throw support::InputError(path, 0,
                              std::string(layer.experts ? "has no experts" : "has no projection") +
                                  ", which the workload's layer " + support::in_quotes(layer.name) +
                                  " needs; give --operation " + (layer.experts ? "projection" : "experts"));
  }
}

json describe_exception() {
  const auto failure = [](const char* kind, const char* what) { return json{{"failure", what}, {"kind", kind}}; };
  try {
    throw;
  } catch (const support::InputError& error) {
    return {{"input_error", error.what()}};
  } catch (const std::bad_alloc&) {
    return {{"input_error",
             "the gate itself ran out of host or GPU memory for its data, which is no verdict on the candidate "
             "unless that leaks; free some, or choose smaller shapes or fewer tokens"}};
  } catch (const DeviceError& error) {
    return failure("fault", error.what());
  } catch (const Refusal& error) {
    return failure("status", error.what());
  } catch (const std::exception& error) {
    return failure("crash", error.what());
  } catch (...) {
    return failure("crash", "an exception of an unknown type");
  }
}

}  // namespace

Context::Context(WorkerOptions options, CandidateLoader load_python)
    : options_(std::move(options)),
      load_python_(std::move(load_python)),
      device_(open_device(options_.device)),
      candidates_(options_.candidates.size()) {}

Context::~Context() = default;

Candidate& Context::candidate(std::size_t index) {
  std::unique_ptr<Candidate>& candidate = candidates_.at(index);
  if (!candidate) {
    const std::string& path = options_.candidates[index];
    candidate = load_python_ && path.ends_with(".py") ? load_python_(path, *this) : load_shared_library(path);
    require_operations(candidate->traits(), options_.workload, path);
  }
  return *candidate;
}

Bench& Context::bench() {
  if (!bench_) bench_ = std::make_unique<Bench>(device(), candidate(0), data_, options_.workload);
  return *bench_;
}

void renew_deadline(double seconds) { tell_parent({{"grant", seconds}}); }

int serve(std::span<const NamedHandler> handlers, const CandidateLoader& load_python) {
  if (fcntl(kChildSocket, F_SETFD, FD_CLOEXEC) != 0) {
    static_cast<void>(
        std::fputs("This is the process in which thinmm runs a candidate. Run thinmm instead.\n", stderr));
    return 2;
  }
  const rlimit no_core_dumps{0, 0};  // a crash is an ordinary verdict here
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  end_soon_after_parent();
  keep_freed_memory();

  std::unique_ptr<Context> context;
  try {
    for (std::string text; receive_message(kChildSocket, text, -1) == Received::kMessage;) {
      const json request = json::parse(text);
      const json& arguments = request.at("arguments");
      if (!context) {
        context = std::make_unique<Context>(arguments.get<WorkerOptions>(), load_python);
        tell_parent({{"result", nullptr}});
      } else if (request.at("name") == "end") {
        context.reset();
        tell_parent({{"result", nullptr}});
      } else {
        tell_parent({{"result", find_handler(handlers, request.at("name"))(*context, arguments)}});
      }
    }
  } catch (...) {
    tell_parent(describe_exception());
    static_cast<void>(std::fflush(nullptr));
    _exit(1);  // after a fault nothing can be released, and trying may hang
  }
  return 0;
}

}  // namespace thinmm::harness
