// A candidate in a shared library.
#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <array>

#include "harness/server/candidate/arithmetic.hpp"
#include "harness/server/candidate/candidate.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

// A std::bad_alloc that gets as far as the worker's loop is taken for the gate's own.
void call_and_require_ok(const Candidate& candidate, const char* name, auto* function, auto... arguments) {
  const RestoreArithmetic afterwards;
  thinmm_status status = THINMM_OK;
  try {
    status = function(arguments...);
  } catch (const std::bad_alloc&) {
    throw std::runtime_error(fmt::format("{} threw std::bad_alloc", name));
  }
  require_ok(candidate, status, name);
}

class SharedLibraryPlan final : public Plan {
 public:
  SharedLibraryPlan(const Candidate& candidate, thinmm_plan* plan)
      : candidate_(&candidate),
        project_(THINMM_SYMBOL(candidate, thinmm_project)),
        plan_(plan, THINMM_SYMBOL(candidate, thinmm_release)) {
    if (auto* const bytes = THINMM_SYMBOL(candidate, thinmm_workspace_bytes)) workspace_bytes_ = bytes(plan);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }
  [[nodiscard]] thinmm_plan* handle() const override { return plan_.get(); }

  Output project(const reference::CallArguments& arguments, void* stream) override {
    const auto& call = std::get<thinmm_call>(arguments);
    call_and_require_ok(*candidate_, "thinmm_project", project_, plan_.get(), &call, stream);
    return {.data = call.y, .row_stride = call.ldy};
  }

 private:
  const Candidate* candidate_;
  decltype(&thinmm_project) project_;
  RestoreArithmetic after_release_;
  std::unique_ptr<thinmm_plan, decltype(&thinmm_release)> plan_;
  std::size_t workspace_bytes_ = 0;
};

class SharedLibraryExperts final : public Plan {
 public:
  SharedLibraryExperts(const Candidate& candidate, thinmm_experts* plan)
      : candidate_(&candidate),
        run_(THINMM_SYMBOL(candidate, thinmm_experts_run)),
        plan_(plan, THINMM_SYMBOL(candidate, thinmm_experts_release)) {}

  [[nodiscard]] thinmm_experts* experts_handle() const override { return plan_.get(); }

  [[nodiscard]] std::size_t scratch_bytes(const reference::CallArguments& arguments) const override {
    const auto& call = std::get<thinmm_experts_call>(arguments);
    auto* const bytes = THINMM_SYMBOL(*candidate_, thinmm_experts_workspace_bytes);
    return bytes != nullptr ? bytes(plan_.get(), call.m, call.top_k) : 0;
  }

  Output project(const reference::CallArguments& arguments, void* stream) override {
    const auto& call = std::get<thinmm_experts_call>(arguments);
    call_and_require_ok(*candidate_, "thinmm_experts_run", run_, plan_.get(), &call, stream);
    return {.data = call.y, .row_stride = call.ldy};
  }

 private:
  const Candidate* candidate_;
  decltype(&thinmm_experts_run) run_;
  RestoreArithmetic after_release_;
  std::unique_ptr<thinmm_experts, decltype(&thinmm_experts_release)> plan_;
};

// The load address of the shared object that holds a function; null for null.
const void* file_of(const void* function) {
  Dl_info info{};
  return dladdr(function, &info) != 0 ? info.dli_fbase : nullptr;
}

// It is never unloaded: the CUDA runtime keeps pointers into it until the process ends.
class SharedLibrary final : public Candidate {
 public:
  explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread
    if (handle_ == nullptr) throw support::InputError(fmt::format("the candidate does not load: {}", dlerror()));
    // dlsym also searches dependencies, and a candidate that merely links libthinmm has plans of its own.
    const void* const projection = file_of(symbol("thinmm_project"));
    const void* const experts = file_of(symbol("thinmm_experts_run"));
    traits_.has_experts = experts != nullptr && (experts == projection || experts == own_file());
    traits_.has_projection = !traits_.has_experts || experts == projection;
    if (traits_.has_projection) require(path, "thinmm.h", {"thinmm_prepare", "thinmm_project", "thinmm_release"});
    if (traits_.has_experts) require(path, "experts.h", {"thinmm_experts_prepare", "thinmm_experts_release"});
    traits_.ours = traits_.has_projection && file_of(symbol("thinmm_force_route")) == projection;
  }

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] void* symbol(const char* name) const override { return dlsym(handle_, name); }

  std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) override {
    const RestoreArithmetic afterwards;
    std::vector<std::unique_ptr<Plan>> plans;
    plans.reserve(layers.size());
    for (const LayerWeights& layer : layers) {
      plans.push_back(std::visit([&](const auto& weights) { return make_plan(weights, stream); }, layer.weights));
    }
    return plans;
  }

 private:
  [[nodiscard]] const void* own_file() const {
    link_map* map = nullptr;
    return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? file_of(map->l_ld) : nullptr;
  }

  void require(const std::string& path, const char* header, std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (symbol(name) != nullptr) continue;
      throw support::InputError(path, 0, fmt::format("exports no {}; include {} where it is defined", name, header));
    }
  }

  std::unique_ptr<Plan> make_plan(const thinmm_weights& weights, void* stream) const {
    thinmm_plan* plan = nullptr;
    call_and_require_ok(*this, "thinmm_prepare", THINMM_SYMBOL(*this, thinmm_prepare), &weights, stream, &plan);
    return std::make_unique<SharedLibraryPlan>(*this, plan);
  }

  std::unique_ptr<Plan> make_plan(const thinmm_experts_weights& weights, void* stream) const {
    thinmm_experts* plan = nullptr;
    call_and_require_ok(*this, "thinmm_experts_prepare", THINMM_SYMBOL(*this, thinmm_experts_prepare), &weights,
                        nullptr, stream, &plan);
    return std::make_unique<SharedLibraryExperts>(*this, plan);
  }

  void* handle_;
  Traits traits_;
};

std::string status_name(thinmm_status status) {
  constexpr std::array kNames{"OK",         "INVALID_ARGUMENT", "UNSUPPORTED", "NO_DEVICE", "OUT_OF_MEMORY",
                              "CUDA_ERROR", "INTERNAL_ERROR"};
  const auto index = static_cast<std::size_t>(status);
  return index < kNames.size() ? fmt::format("THINMM_{}", kNames.at(index))
                               : fmt::format("the unknown status {}", static_cast<int>(status));
}

}  // namespace

std::unique_ptr<Candidate> load_shared_library(const std::string& path) {
  const RestoreArithmetic after_loading;
  return std::make_unique<SharedLibrary>(path);
}

std::string route_of(const Candidate& candidate, const Plan& plan, const reference::CallArguments& call) {
  if (const auto* experts = std::get_if<thinmm_experts_call>(&call)) {
    auto* const route = THINMM_SYMBOL(candidate, thinmm_experts_route);
    const char* const name = route != nullptr ? route(plan.experts_handle(), experts->m, experts->top_k) : nullptr;
    return name != nullptr ? name : "";
  }
  auto* const explain = THINMM_SYMBOL(candidate, thinmm_explain_route);
  thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
  if (explain == nullptr || explain(plan.handle(), &std::get<thinmm_call>(call), &choice) != THINMM_OK) return {};
  return static_cast<const char*>(choice.name);
}

std::optional<thinmm_plan_facts> facts_of(const Candidate& candidate, const Plan& plan) {
  thinmm_plan_facts facts{.struct_size = sizeof(thinmm_plan_facts)};
  const auto ask = [&](auto* function, auto* handle) {
    return function != nullptr && handle != nullptr && function(handle, &facts) == THINMM_OK;
  };
  const bool told = ask(THINMM_SYMBOL(candidate, thinmm_get_facts), plan.handle()) ||
                    ask(THINMM_SYMBOL(candidate, thinmm_experts_get_facts), plan.experts_handle());
  return told ? std::optional(facts) : std::nullopt;
}

std::vector<std::string> listed_routes(const Candidate& candidate, const Plan& plan) {
  std::vector<std::string> names(THINMM_SYMBOL(candidate, thinmm_route_count)(plan.handle()));
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = THINMM_SYMBOL(candidate, thinmm_route_name)(plan.handle(), i);
  return names;
}

thinmm_status force_route(const Candidate& candidate, const Plan& plan, const char* name) {
  return THINMM_SYMBOL(candidate, thinmm_force_route)(plan.handle(), name);
}

void require_ok(const Candidate& candidate, thinmm_status status, const char* function) {
  if (status == THINMM_OK) return;
  auto* const last_error = THINMM_SYMBOL(candidate, thinmm_last_error);
  const char* const why = last_error != nullptr ? last_error() : nullptr;
  std::string because = why != nullptr && *why != '\0' ? std::string(": ") + why : "";
  // It goes to a terminal.
  std::ranges::replace_if(because, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, ' ');
  throw Refusal(status, fmt::format("{} answered {}{}", function, status_name(status), because));
}

}  // namespace thinmm::harness
