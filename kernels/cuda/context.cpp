#include "cuda/context.hpp"

#include "cuda/driver.hpp"

namespace thinmm::gpu {
namespace {

constexpr int kFirstGreenVersion = 12040;

template <class Function>
Function* find(const char* name) {
  return driver_function<Function>(name, kFirstGreenVersion);
}

// Spelled out, because cuda.h's names stand for later versions of some.
struct ContextFunctions {
  CUresult (*green_of_stream)(CUstream, CUgreenCtx*) = find<CUresult(CUstream, CUgreenCtx*)>("cuStreamGetGreenCtx");
  decltype(&cuGreenCtxGetDevResource) resource = find<decltype(cuGreenCtxGetDevResource)>("cuGreenCtxGetDevResource");
  CUresult (*push)(CUcontext) = find<CUresult(CUcontext)>("cuCtxPushCurrent");
  CUresult (*pop)(CUcontext*) = find<CUresult(CUcontext*)>("cuCtxPopCurrent");
  CUresult (*retain_primary)(CUcontext*, CUdevice) = find<CUresult(CUcontext*, CUdevice)>("cuDevicePrimaryCtxRetain");
};

const ContextFunctions& driver() {
  static const ContextFunctions functions;
  return functions;
}

}  // namespace

std::optional<int> green_sms_of(cudaStream_t stream) {
  CUgreenCtx green = nullptr;
  // The query also fails in a thread that has no context yet. The runtime will give it the whole card's.
  if (driver().green_of_stream == nullptr || driver().green_of_stream(stream, &green) != CUDA_SUCCESS ||
      green == nullptr) {
    return std::nullopt;
  }
  CUdevResource resource{};
  check(driver().resource(green, &resource, CU_DEV_RESOURCE_TYPE_SM), "counting the green context's SMs");
  return static_cast<int>(resource.sm.smCount);
}

// The primary context stays retained, as the runtime would keep it.
WholeCardScope::WholeCardScope(int device) {
  if (!green_sms_of(nullptr)) return;
  CUcontext primary = nullptr;
  check(driver().retain_primary(&primary, device), "finding the primary context");
  check(driver().push(primary), "leaving the green context");
  pop_ = driver().pop;
}

WholeCardScope::~WholeCardScope() {
  CUcontext popped = nullptr;
  if (pop_ != nullptr) static_cast<void>(pop_(&popped));
}

}  // namespace thinmm::gpu
