#include "harness/server/python/python_candidate.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/input_error.hpp"

#if THINMM_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace thinmm::harness {

struct PythonCall {
  const char* layer;
  const void* x;
  std::int64_t m;
  std::int64_t rows;
  void* stream;
  std::uint64_t capture;  // the id of the stream's capture, or 0
  std::int64_t poison;    // whether to fill the allocator's free memory with NaN first
  void* y;                // this and the strides are the answer
  std::int64_t row_stride;
  std::int64_t col_stride;
};

// The first three return the number of a Python object, which lives until it is dropped, or 0 for an exception.
struct PythonHooks {
  std::int64_t (*load)(const char* request_json);
  std::int64_t (*prepare)(std::int64_t submission, const char* request_json);
  std::int64_t (*project)(std::int64_t state, PythonCall* call);
  void (*drop)(std::int64_t object);
  const char* (*last_error)();
};

namespace {

using nlohmann::json;

constexpr double kCompileSeconds = 300;

// For as long as it lives, the candidate may be compiling.
class CompileTime {
 public:
  CompileTime() {
    const char* given = std::getenv("THINMM_COMPILE_SECONDS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
    const double seconds = given == nullptr ? 0 : std::strtod(given, nullptr);
    extend_deadline(seconds > 0 ? seconds : kCompileSeconds);
  }
  CompileTime(const CompileTime&) = delete;
  CompileTime& operator=(const CompileTime&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): without memory for a message, ending the worker is the verdict
  ~CompileTime() { extend_deadline(0); }
};

class Object {
 public:
  Object(const PythonHooks& hooks, std::int64_t number) : hooks_(hooks), number_(number) {
    if (number == 0) throw Refusal(THINMM_CUDA_ERROR, hooks.last_error());
  }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { hooks_.drop(number_); }

  [[nodiscard]] const PythonHooks& hooks() const { return hooks_; }
  [[nodiscard]] std::int64_t number() const { return number_; }

 private:
  PythonHooks hooks_;
  std::int64_t number_;
};

std::uint64_t capture_of([[maybe_unused]] void* stream) {
#if THINMM_WITH_CUDA
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type
  if (stream != nullptr && cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(stream), &status, &id) == cudaSuccess &&
      status != cudaStreamCaptureStatusNone) {
    return id + 1;
  }
#endif
  return 0;
}

// One layer of what a call of prepare() returned.
class PythonPlan final : public Plan {
 public:
  PythonPlan(std::shared_ptr<Object> state, std::string layer, const bool* timing)
      : state_(std::move(state)), layer_(std::move(layer)), timing_(timing) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  Output project(const thinmm_call& call, void* stream) override {
    const auto grant = served_.insert(call.m).second ? std::make_unique<CompileTime>() : nullptr;
    PythonCall request{.layer = layer_.c_str(),
                       .x = call.x,
                       .m = call.m,
                       .rows = call.rows,
                       .stream = stream,
                       .capture = capture_of(stream),
                       .poison = *timing_ ? 0 : 1};
    const PythonHooks& hooks = state_->hooks();
    auto y = std::make_shared<Object>(hooks, hooks.project(state_->number(), &request));
    return {
        .data = request.y, .row_stride = request.row_stride, .col_stride = request.col_stride, .owner = std::move(y)};
  }

 private:
  std::shared_ptr<Object> state_;
  std::string layer_;
  const bool* timing_;
  std::set<std::int64_t> served_;
};

class PythonCandidate final : public Candidate {
 public:
  PythonCandidate(const PythonHooks& hooks, std::int64_t submission) : submission_(hooks, submission) {}

  [[nodiscard]] Traits traits() const override {
    return {.workload_only = true, .owns_output = true, .needs_warm_up = true};
  }

  // The file's prepare() takes one matrix of each layer, so further copies of a layer go to further calls.
  std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) override {
    std::vector<std::unique_ptr<Plan>> plans(layers.size());
    while (std::ranges::any_of(plans, [](const auto& plan) { return !plan; }))
      prepare_one_of_each(layers, stream, plans);
    return plans;
  }

  void set_timing(bool timing) override { timing_ = timing; }

 private:
  void prepare_one_of_each(const std::vector<LayerWeights>& layers, void* stream,
                           std::vector<std::unique_ptr<Plan>>& plans) {
    json addresses = json::object();
    std::vector<std::size_t> chosen;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (plans[i] != nullptr || addresses.contains(layers[i].layer)) continue;
      addresses[layers[i].layer] = reinterpret_cast<std::uintptr_t>(layers[i].weights.data);
      chosen.push_back(i);
    }
    const json request{{"weights", addresses}, {"stream", reinterpret_cast<std::uintptr_t>(stream)}};
    const CompileTime grant;
    const PythonHooks& hooks = submission_.hooks();
    const auto state = std::make_shared<Object>(hooks, hooks.prepare(submission_.number(), request.dump().c_str()));
    for (const std::size_t i : chosen) plans[i] = std::make_unique<PythonPlan>(state, layers[i].layer, &timing_);
  }

  Object submission_;
  bool timing_ = false;
};

}  // namespace

std::unique_ptr<Candidate> load_python(const PythonHooks& hooks, const std::string& path, Context& context) {
  json request{{"path", path}, {"device", context.device().is_host() ? "cpu" : "cuda"}};
  for (const reference::Layer& layer : context.options().workload.layers) {
    request["layers"].push_back(
        {{"name", layer.name}, {"n", layer.n}, {"k", layer.k}, {"dtype", reference::dtype_name(layer.dtype)}});
  }
  const CompileTime grant;
  const std::int64_t submission = hooks.load(request.dump().c_str());
  if (submission == 0) throw support::InputError(path, 0, hooks.last_error());
  return std::make_unique<PythonCandidate>(hooks, submission);
}

}  // namespace thinmm::harness
