// A candidate in a shared library.
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "harness/server/candidate/candidate.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

// A std::bad_alloc that gets as far as the worker's loop is taken for the gate's own.
void call_and_require_ok(const Candidate& candidate, const char* name, auto* function, auto... arguments) {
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

  Output project(const thinmm_call& call, void* stream) override {
    call_and_require_ok(*candidate_, "thinmm_project", project_, plan_.get(), &call, stream);
    return {.data = call.y, .row_stride = call.ldy};
  }

 private:
  const Candidate* candidate_;
  decltype(&thinmm_project) project_;
  std::unique_ptr<thinmm_plan, decltype(&thinmm_release)> plan_;
  std::size_t workspace_bytes_ = 0;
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
    for (const char* name : {"thinmm_prepare", "thinmm_project", "thinmm_release"}) {
      if (symbol(name) == nullptr) {
        throw support::InputError(path, 0, fmt::format("exports no {}; include thinmm.h where it is defined", name));
      }
    }
    // dlsym also searches dependencies, and a candidate that merely links libthinmm has plans of its own.
    ours_ = file_of(symbol("thinmm_force_route")) == file_of(symbol("thinmm_project"));
  }

  [[nodiscard]] Traits traits() const override { return {.ours = ours_}; }
  [[nodiscard]] void* symbol(const char* name) const override { return dlsym(handle_, name); }

  std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) override {
    std::vector<std::unique_ptr<Plan>> plans;
    for (const LayerWeights& layer : layers) {
      thinmm_plan* plan = nullptr;
      call_and_require_ok(*this, "thinmm_prepare", THINMM_SYMBOL(*this, thinmm_prepare), &layer.weights, stream, &plan);
      plans.push_back(std::make_unique<SharedLibraryPlan>(*this, plan));
    }
    return plans;
  }

 private:
  void* handle_;
  bool ours_ = false;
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
  return std::make_unique<SharedLibrary>(path);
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
