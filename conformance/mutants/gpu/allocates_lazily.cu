// Allocates its scratch area at the first call, which therefore cannot be captured.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) { multiply_split(p, first_tile); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  static void* scratch = nullptr;
  if (scratch == nullptr) {
    if (cudaMalloc(&scratch, sizeof(Scratch)) != cudaSuccess) return THINMM_CUDA_ERROR;
    cudaMemsetAsync(scratch, 0, sizeof(Scratch), static_cast<cudaStream_t>(stream));
  }
  p.call.workspace = scratch;
  return launch_split(kernel, p, stream);
}
