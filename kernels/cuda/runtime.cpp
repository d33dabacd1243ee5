#include "cuda/runtime.hpp"

#include "plan/error.hpp"

namespace thinmm::gpu {

void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  throw Error(result == cudaErrorMemoryAllocation ? THINMM_OUT_OF_MEMORY : THINMM_CUDA_ERROR,
              join("CUDA failed while ", doing, ": ", cudaGetErrorString(result), "."));
}

int current_device() {
  int device = 0;
  if (const cudaError_t result = cudaGetDevice(&device); result != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    throw Error(THINMM_NO_DEVICE, join("There is no usable GPU: ", cudaGetErrorString(result), "."));
  }
  return device;
}

void allow_shared_memory(const void* kernel, std::size_t bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "loading the Hopper kernels");
}

void require_current(int device) {
  if (const int current = current_device(); current != device) {
    refuse("The plan belongs to device ", device, ", but the current device is ", current, ".");
  }
}

void require_device_memory(const void* pointer, int device, const char* name) {
  cudaPointerAttributes where{};
  check(cudaPointerGetAttributes(&where, pointer), "looking up a pointer");
  if (where.type != cudaMemoryTypeDevice && where.type != cudaMemoryTypeManaged) {
    refuse("The pointer ", name, " is in host memory, and a plan without THINMM_HOST needs device memory.");
  }
  if (where.type == cudaMemoryTypeDevice && where.device != device) {
    refuse("The pointer ", name, " is on device ", where.device, ", but the current device is ", device, ".");
  }
}

void require_no_capture(cudaStream_t stream, const char* function) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "looking at the stream");
  if (status != cudaStreamCaptureStatusNone)
    refuse("The stream is being captured, and ", function, " synchronises it.");
}

const thinmm_allocator& default_allocator() {
  static constexpr thinmm_allocator kAllocator{.struct_size = sizeof(thinmm_allocator),
                                               .allocate =
                                                   [](void*, std::size_t bytes, void*) {
                                                     void* memory = nullptr;
                                                     check(cudaMalloc(&memory, bytes), "allocating the plan's memory");
                                                     return memory;
                                                   },
                                               .release =
                                                   [](void*, void* memory) {
                                                     if (cudaFree(memory) != cudaSuccess)
                                                       static_cast<void>(cudaGetLastError());
                                                   }};
  return kAllocator;
}

}  // namespace thinmm::gpu
