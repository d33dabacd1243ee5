// The driver's functions come through the runtime, because a library linked to libcuda would not load on a machine
// without a driver.
#pragma once

#include <cuda.h>

namespace thinmm::gpu {

// As it was in that version of CUDA. Null if the driver lacks it.
void* driver_address(const char* name, int version);

template <class Function>
Function* driver_function(const char* name, int version) {
  return reinterpret_cast<Function*>(driver_address(name, version));
}

void check(CUresult result, const char* doing);

}  // namespace thinmm::gpu
