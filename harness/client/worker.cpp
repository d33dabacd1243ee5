#include "harness/client/worker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/client/process.hpp"
#include "harness/protocol/channel.hpp"
#include "harness/protocol/messages.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

using nlohmann::json;

constexpr double kStartSeconds = 300;  // a cold driver, or a cold import of PyTorch
constexpr double kLoadSeconds = 60;
constexpr double kHostTeardownSeconds = 15;
constexpr double kLeastSeconds = 5;  // a deadline for small cases must not fail a large candidate on a cold disk
constexpr double kExitSeconds = 10;  // an orderly exit lets a sanitizer report

}  // namespace

Worker::Worker(WorkerOptions options) : options_(std::move(options)) {}

Worker::~Worker() { stop(); }

void Worker::stop() { end(kExitSeconds); }

std::string Worker::end(double grace_seconds) {
  if (!process_) return {};
  std::string how = process_->finish(grace_seconds).end;
  process_.reset();
  return how;
}

json Worker::next_message(double seconds) {
  std::string text;
  const Received received = receive_message(process_->socket(), text, seconds);
  if (received == Received::kTimeout) {
    end(0);
    throw WorkerFailure("hang", fmt::format("the worker gave no answer in {:.3g} s", seconds));
  }
  json message = json::parse(text, nullptr, false);
  if (received == Received::kClosed || !message.is_object()) {
    throw WorkerFailure("crash", "the worker " + end(kExitSeconds));
  }
  return message;
}

json Worker::ask(const std::string& name, const json& arguments, double deadline_seconds) {
  // If the worker is gone, the answer says how.
  send_json(process_->socket(), {{"name", name}, {"arguments", arguments}});
  json message = next_message(deadline_seconds);
  while (message.contains("grant")) message = next_message(std::max(deadline_seconds, message["grant"].get<double>()));
  if (message.contains("result")) return std::move(message["result"]);
  end(kExitSeconds);
  if (message.contains("input_error")) throw support::InputError(message["input_error"].get<std::string>());
  throw WorkerFailure(message.at("kind").get<std::string>(), message.at("failure").get<std::string>());
}

json Worker::request(const std::string& name, const json& arguments, double deadline_seconds) {
  if (!process_) {
    process_ = std::make_unique<Process>(worker_command(options_.candidates), Process::Link::kMessages);
    ask("start", options_, kStartSeconds);
  }
  return ask(name, arguments, deadline_seconds);
}

double Worker::deadline_or(double usual_seconds) const {
  return options_.deadline_seconds > 0 ? std::max(options_.deadline_seconds, kLeastSeconds) : usual_seconds;
}

Traits Worker::load(std::size_t index) {
  // Importing a Python file may compile it.
  const bool compiles = options_.candidates.at(index).ends_with(".py");
  return request("traits", index, compiles ? compile_seconds() : deadline_or(kLoadSeconds)).get<Traits>();
}

Traits Worker::traits() {
  if (traits_) return *traits_;
  Traits& traits = traits_.emplace(load(0));
  if (options_.without_experts) traits.has_experts = false;
  if (!options_.workload.layers.empty() && options_.workload.projections().empty()) traits.has_projection = false;
  return traits;
}

void Worker::finish(const std::string& last_request) {
  if (!process_) return;
  const double seconds = deadline_or(options_.device == DeviceKind::kHost ? kHostTeardownSeconds : kLoadSeconds);
  try {
    if (!last_request.empty()) request(last_request, {}, seconds);
    request("end", {}, seconds);
    const Finished finished = process_->finish(seconds);
    process_.reset();
    if (finished.late) throw WorkerFailure("hang", "the worker " + finished.end);
    if (!finished.succeeded) throw WorkerFailure("crash", "the worker " + finished.end);
  } catch (const WorkerFailure& failure) {
    throw WorkerFailure(failure.kind(), fmt::format("while tearing down: {}", failure.what()));
  }
}

GpuProbe probe_gpu() {
  try {
    Worker worker({.device = DeviceKind::kCuda});
    const json device = worker.request("device", {}, kLoadSeconds);
    return {.usable = true, .name = device.at("name"), .capability = device.at("capability")};
  } catch (const WorkerFailure& failure) {
    return {.reason = failure.what()};
  }
}

}  // namespace thinmm::harness
