// Lets M = 0 reach the launcher, which refuses a grid of no blocks.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) { multiply_tile(p); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  kernel<<<tiles_of(p), dim3(32, kWarps), 0, static_cast<cudaStream_t>(stream)>>>(p);
  return launched();
}
