// For files that call the CUDA runtime themselves.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "harness/server/device/device.hpp"

namespace thinmm::harness {

inline void cuda_check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw DeviceError(std::string(doing) + ": " + cudaGetErrorString(status) + " (" + cudaGetErrorName(status) + ")");
}

inline cudaStream_t cuda_stream(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

}  // namespace thinmm::harness
