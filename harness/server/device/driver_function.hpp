#pragma once

#include <cuda.h>

#include <new>
#include <string>

#include "harness/server/device/cuda_check.hpp"

namespace thinmm::harness {

// Looked up at run time: a program linked to libcuda does not start without a driver.
template <typename Function>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) : name_(name) {
    constexpr unsigned kAsOfVersion = 12000;
    void* address = nullptr;
    cudaDriverEntryPointQueryResult found{};
    cuda_check(cudaGetDriverEntryPointByVersion(name, &address, kAsOfVersion, cudaEnableDefault, &found), name);
    if (found != cudaDriverEntryPointSuccess) throw DeviceError(std::string("the driver lacks ") + name);
    function_ = reinterpret_cast<Function*>(address);
  }

  void operator()(auto... arguments) const {
    const CUresult result = function_(arguments...);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (result != CUDA_SUCCESS) throw DeviceError(std::string(name_) + ": driver error " + std::to_string(result));
  }

  // For clean-up, which may follow a fault.
  void unchecked(auto... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  Function* function_ = nullptr;
};

}  // namespace thinmm::harness
