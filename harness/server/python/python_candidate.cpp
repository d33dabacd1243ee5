#include "harness/server/python/python_candidate.hpp"

#include <array>
#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "harness/server/candidate/arithmetic.hpp"
#include "support/input_error.hpp"

#if THINMM_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace thinmm::harness {

struct PythonCall {
  const char* layer;
  const void* x;
  std::int64_t m;
  std::int64_t ldx;
  std::int64_t first_row;
  std::int64_t rows;
  const void* bias;
  const void* ids;  // experts have this and the next two, in place of the three before
  const void* weights;
  std::int64_t top_k;
  void* stream;
  std::uint64_t capture;  // the id of the stream's capture, or 0
  std::int64_t poison;    // whether to fill the allocator's free memory with NaN first
  std::int64_t is_new;    // whether the plan has yet to serve such a call
  void* y;                // this and the strides are the answer
  std::int64_t row_stride;
  std::int64_t col_stride;
};

// The first five return the number of a Python object, which lives until it is dropped, or else kFailed or kDeclined.
struct PythonHooks {
  std::int64_t (*load)(const char* request_json);
  std::int64_t (*describe)(std::int64_t submission);
  std::int64_t (*prepare)(std::int64_t submission, const char* request_json);
  std::int64_t (*project)(std::int64_t state, PythonCall* call);
  std::int64_t (*unpack)(std::int64_t submission, const char* request_json);
  void (*drop)(std::int64_t object);
  const char* (*last_text)();  // this thread's last description, or the reason why it got no object
};

namespace {

using nlohmann::json;

constexpr std::int64_t kFailed = 0;
constexpr std::int64_t kDeclined = -1;

// For as long as it lives, the candidate may be compiling.
class CompileTime {
 public:
  CompileTime() { renew_deadline(compile_seconds()); }
  CompileTime(const CompileTime&) = delete;
  CompileTime& operator=(const CompileTime&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): without memory for a message, ending the worker is the verdict
  ~CompileTime() { renew_deadline(); }
};

// What a hook returned.
class Object {
 public:
  Object(const PythonHooks& hooks, std::int64_t number) : hooks_(hooks), number_(number) {
    const RestoreArithmetic after_hook;
    if (number == kFailed) throw Refusal(THINMM_CUDA_ERROR, hooks.last_text());
    if (number == kDeclined) throw Refusal(THINMM_UNSUPPORTED, hooks.last_text());
  }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { hooks_.drop(number_); }

  [[nodiscard]] const PythonHooks& hooks() const { return hooks_; }
  [[nodiscard]] std::int64_t number() const { return number_; }

 private:
  RestoreArithmetic after_drop_;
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

// What a compiler may specialise a call on.
using Signature = std::array<std::int64_t, 9>;

Signature signature_of(const PythonCall& call) {
  const auto alignment = [](const void* data) {
    return data == nullptr ? -1 : static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) % 256);
  };
  return {call.m,
          call.ldx,
          call.first_row,
          call.rows,
          alignment(call.x),
          alignment(call.bias),
          alignment(call.ids),
          alignment(call.weights),
          call.top_k};
}

PythonCall operands_of(const thinmm_call& call) {
  return {.x = call.x, .m = call.m, .ldx = call.ldx, .first_row = call.first_row, .rows = call.rows, .bias = call.bias};
}

PythonCall operands_of(const thinmm_experts_call& call) {
  return {.x = call.x, .m = call.m, .ldx = call.ldx, .ids = call.ids, .weights = call.weights, .top_k = call.top_k};
}

json matrices_of(const thinmm_weights& weights) {
  return {{"data", reinterpret_cast<std::uintptr_t>(weights.data)},
          {"n", weights.n},
          {"k", weights.k},
          {"ld", weights.ld},
          {"dtype", weights.dtype == THINMM_F32 ? "f32" : "bf16"}};
}

json matrices_of(const thinmm_experts_weights& weights) {
  return {{"gate_up", reinterpret_cast<std::uintptr_t>(weights.gate_up)},
          {"down", reinterpret_cast<std::uintptr_t>(weights.down)},
          {"experts", weights.experts},
          {"hidden", weights.hidden},
          {"inner", weights.inner},
          {"activation", name_of(static_cast<reference::Activation>(weights.activation))}};
}

// One of the matrices that were prepared together.
class PythonPlan final : public Plan {
 public:
  PythonPlan(std::shared_ptr<Object> state, std::string layer, const bool* timing)
      : state_(std::move(state)), layer_(std::move(layer)), timing_(timing) {}

  Output project(const reference::CallArguments& call, void* stream) override {
    PythonCall request = std::visit([](const auto& arguments) { return operands_of(arguments); }, call);
    // Threads only ever repeat calls, so none of them changes the set.
    const bool is_new = !served_.contains(signature_of(request));
    if (is_new) served_.insert(signature_of(request));
    const auto grant = is_new ? std::make_unique<CompileTime>() : nullptr;
    request.layer = layer_.c_str();
    request.stream = stream;
    request.capture = capture_of(stream);
    request.poison = *timing_ ? 0 : 1;
    request.is_new = is_new ? 1 : 0;
    const PythonHooks& hooks = state_->hooks();
    auto y = std::make_shared<Object>(hooks, hooks.project(state_->number(), &request));
    return {
        .data = request.y, .row_stride = request.row_stride, .col_stride = request.col_stride, .owner = std::move(y)};
  }

 private:
  std::shared_ptr<Object> state_;
  std::string layer_;
  const bool* timing_;
  std::set<Signature> served_;
};

class PythonCandidate final : public Candidate {
 public:
  PythonCandidate(const PythonHooks& hooks, std::int64_t submission) : submission_(hooks, submission) {
    const json form = describe();
    traits_ = {.workload_only = form.at("workload_only"),
               .owns_output = true,
               .needs_warm_up = true,
               .no_flags = true,
               .no_bias = form.at("no_bias"),
               .batch_invariant = form.value("batch_invariant", false),
               .has_projection = form.at("has_projection"),
               .has_experts = form.at("has_experts"),
               .no_empty_slots = form.at("no_empty_slots"),
               .no_stray_ids = true,
               .changes_weights = form.value("changes_weights", false)};
  }

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] std::string sha256() const override { return describe().at("sha256"); }

  // Together, as the challenge's prepare() takes one matrix of each layer.
  std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) override {
    json matrices = json::object();
    for (const LayerWeights& layer : layers) matrices[layer.layer] = request_for(layer.weights);
    const json request{{"weights", matrices}, {"stream", reinterpret_cast<std::uintptr_t>(stream)}};
    const CompileTime grant;
    const PythonHooks& hooks = submission_.hooks();
    const auto state = std::make_shared<Object>(hooks, hooks.prepare(submission_.number(), request.dump().c_str()));
    std::vector<std::unique_ptr<Plan>> plans;
    plans.reserve(layers.size());
    for (const LayerWeights& layer : layers)
      plans.push_back(std::make_unique<PythonPlan>(state, layer.layer, &timing_));
    return plans;
  }

  KeptWeights kept_weights(const reference::Matrix& given) override {
    KeptWeights kept{reference::Matrix(given.rows(), given.cols(), given.dtype())};
    const json request{{"given", reinterpret_cast<std::uintptr_t>(given.data())},
                       {"kept", reinterpret_cast<std::uintptr_t>(kept.values.data())},
                       {"n", given.rows()},
                       {"k", given.cols()},
                       {"dtype", reference::dtype_name(given.dtype())}};
    const CompileTime grant;
    const PythonHooks& hooks = submission_.hooks();
    const Object answer(hooks, hooks.unpack(submission_.number(), request.dump().c_str()));
    kept.bytes = std::stoull(hooks.last_text());
    return kept;
  }

  void set_timing(bool timing) override { timing_ = timing; }

 private:
  [[nodiscard]] json describe() const {
    const PythonHooks& hooks = submission_.hooks();
    const Object answer(hooks, hooks.describe(submission_.number()));
    return json::parse(hooks.last_text());
  }

  [[nodiscard]] json request_for(const reference::PlanArguments& arguments) const {
    const std::uint32_t taken = THINMM_HOST | (traits_.batch_invariant ? std::uint32_t{THINMM_BATCH_INVARIANT} : 0U);
    if ((std::visit([](const auto& weights) { return weights.flags; }, arguments) & ~taken) != 0)
      throw Refusal(THINMM_UNSUPPORTED, "a Python candidate takes no flags");
    return std::visit([](const auto& weights) { return matrices_of(weights); }, arguments);
  }

  Object submission_;
  Traits traits_;
  bool timing_ = false;
};

}  // namespace

std::unique_ptr<Candidate> load_python(const PythonHooks& hooks, const std::string& path, Context& context) {
  json request{{"path", path}, {"device", context.device().is_host() ? "cpu" : "cuda"}, {"layers", json::array()}};
  for (const reference::Layer& layer : context.options().workload.projections()) {
    request["layers"].push_back(
        {{"name", layer.name}, {"n", layer.n}, {"k", layer.k}, {"dtype", reference::dtype_name(layer.dtype)}});
  }
  const CompileTime grant;
  const std::int64_t submission = hooks.load(request.dump().c_str());
  if (submission == kFailed) throw support::InputError(path, 0, hooks.last_text());
  return std::make_unique<PythonCandidate>(hooks, submission);
}

}  // namespace thinmm::harness
