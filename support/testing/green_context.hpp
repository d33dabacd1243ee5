// Part of the GPU, for tests.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <array>
#include <utility>

namespace thinmm::test {

#define THINMM_DRIVER(name) driver_function<decltype(name)>(#name)

template <class Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
  EXPECT_EQ(cudaGetDriverEntryPointByVersion(name, &found, 12050, cudaEnableDefault, nullptr), cudaSuccess);
  return reinterpret_cast<Function*>(found);
}

// Makes a green context of so many SMs current.
class GreenContext {
 public:
  explicit GreenContext(unsigned sms, unsigned split_flags = 0) {
    CUdevResource all{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    CUcontext context = nullptr;
    unsigned groups = 1;
    const std::array results{
        THINMM_DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM),
        THINMM_DRIVER(cuDevSmResourceSplitByCount)(&part, &groups, &all, nullptr, split_flags, sms),
        THINMM_DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1),
        THINMM_DRIVER(cuGreenCtxCreate)(&green_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM),
        THINMM_DRIVER(cuGreenCtxStreamCreate)(&stream_, green_, CU_STREAM_NON_BLOCKING, 0),
        THINMM_DRIVER(cuCtxFromGreenCtx)(&context, green_),
        THINMM_DRIVER(cuCtxPushCurrent)(context)};
    EXPECT_THAT(results, testing::Each(CUDA_SUCCESS));
  }
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext() {
    step_out();
    THINMM_DRIVER(cuStreamDestroy)(stream_);
    THINMM_DRIVER(cuGreenCtxDestroy)(green_);
  }

  void step_out() {
    if (std::exchange(is_current_, false)) THINMM_DRIVER(cuCtxPopCurrent)(nullptr);
  }

  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  [[nodiscard]] bool owns(cudaStream_t stream) const {
    CUgreenCtx owner = nullptr;
    return THINMM_DRIVER(cuStreamGetGreenCtx)(stream, &owner) == CUDA_SUCCESS && owner == green_;
  }

 private:
  CUgreenCtx green_ = nullptr;
  CUstream stream_ = nullptr;
  bool is_current_ = true;
};

}  // namespace thinmm::test
