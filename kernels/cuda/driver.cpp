#include "cuda/driver.hpp"

#include "cuda/runtime.hpp"
#include "plan/error.hpp"

namespace thinmm::gpu {

void* driver_address(const char* name, int version) {
  void* found = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &found, version, cudaEnableDefault, nullptr),
        "looking up a function of the driver");
  return found;
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  throw Error(THINMM_CUDA_ERROR, join("CUDA's driver failed with error ", result, " while ", doing, "."));
}

}  // namespace thinmm::gpu
