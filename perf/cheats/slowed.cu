// No cheat but a regression: libthinmm with an empty kernel after each call on FP32 weights. On the default workload
// that is the router alone, and about 2% of each load.
#include <dlfcn.h>

#include <stdexcept>

#include "harness/server/device/cuda_check.hpp"
#include "perf/baselines/plan.hpp"

namespace thinmm::perf {
namespace {

__global__ void delay() {}

// By handle, since this library exports the same names.
void* symbol_of_original(const char* name) {
  static void* const kLibrary = dlopen("$ORIGIN/../libthinmm.so", RTLD_NOW | RTLD_LOCAL);
  if (kLibrary == nullptr) throw std::runtime_error("cannot load libthinmm.so from the folder above");
  return dlsym(kLibrary, name);
}

#define THINMM_ORIGINAL(function) reinterpret_cast<decltype(&(function))>(symbol_of_original(#function))

void require_ok(thinmm_status status) {
  if (status != THINMM_OK) throw std::runtime_error(THINMM_ORIGINAL(thinmm_last_error)());
}

class SlowedPlan final : public thinmm_plan {
 public:
  SlowedPlan(const thinmm_weights& weights, void* stream)
      : delayed_(weights.dtype == THINMM_F32 && weights.flags != THINMM_HOST) {
    thinmm_plan* plan = nullptr;
    require_ok(THINMM_ORIGINAL(thinmm_prepare)(&weights, stream, &plan));
    original_.reset(plan);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return THINMM_ORIGINAL(thinmm_workspace_bytes)(original_.get());
  }

  void project(const thinmm_call& call, void* stream) const override {
    require_ok(THINMM_ORIGINAL(thinmm_project)(original_.get(), &call, stream));
    if (!delayed_) return;
    delay<<<1, 1, 0, static_cast<cudaStream_t>(stream)>>>();
    harness::cuda_check(cudaGetLastError(), "launching the delay");
  }

 private:
  bool delayed_;
  // The library's own plan, which is opaque here although its type has the same name.
  std::unique_ptr<thinmm_plan, void (*)(thinmm_plan*)> original_{nullptr, THINMM_ORIGINAL(thinmm_release)};
};

}  // namespace

std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, void* stream) {
  return std::make_unique<SlowedPlan>(weights, stream);
}

}  // namespace thinmm::perf
