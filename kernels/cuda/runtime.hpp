// The CUDA runtime, with failures as Errors.
#pragma once

#include <cuda_runtime_api.h>
#include <thinmm/ext.h>

#include <cstddef>

namespace thinmm::gpu {

// On failure it also clears the runtime's pending error, so that the caller's next check does not see ours.
void check(cudaError_t result, const char* doing);

// Throws THINMM_NO_DEVICE without a driver or a GPU.
int current_device();

// Refuses a call on a plan of this device while another is current.
void require_current(int device);
// Refuses a pointer that a kernel on `device` cannot be trusted to read.
void require_device_memory(const void* pointer, int device, const char* name);
void require_no_capture(cudaStream_t stream, const char* function);

// Loads a kernel, and lets its launches ask for so much dynamic shared memory.
void allow_shared_memory(const void* kernel, std::size_t bytes);

const thinmm_allocator& default_allocator();

}  // namespace thinmm::gpu
