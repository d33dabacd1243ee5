// Replaces its scratch memory when a larger batch comes, although a graph may still use the old one.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) { multiply_split(p, first_tile); }

thinmm_status project(const thinmm_plan& plan, Product p, void* stream) {
  static void* scratch = nullptr;
  if (p.call.m > plan.note) {
    plan.note = p.call.m;
    // As a caching allocator's next user would overwrite it.
    if (scratch != nullptr) cudaMemsetAsync(scratch, 0x7f, sizeof(Scratch), static_cast<cudaStream_t>(stream));
    if (cudaMalloc(&scratch, sizeof(Scratch)) != cudaSuccess) return THINMM_OUT_OF_MEMORY;
    cudaMemsetAsync(scratch, 0, sizeof(Scratch), static_cast<cudaStream_t>(stream));
  }
  p.call.workspace = scratch;
  return launch_split(kernel, p, stream);
}
