// A split-K kernel with one scratch area of its own in place of each stream's workspace.
#include "conformance/honest/split_k.cuh"

__device__ Scratch hidden;

__global__ void kernel(Product p, int64_t first_tile) {
  p.call.workspace = &hidden;
  multiply_split(p, first_tile);
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_split(kernel, p, stream); }
