// Waits for the kernel ahead of it before it reads x, but takes the bias for a weight and reads it first. Needs sm_90.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) {
  __shared__ volatile float bias[kWarps];
  const Element element(p);
  if (threadIdx.x == 0) bias[threadIdx.y] = p.call.bias != nullptr ? load(p.call.bias, p.y_is_f32(), element.col) : 0;
  __syncthreads();
  p.call.bias = nullptr;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const float sum = warp_sum(p.dot(element.row, element.col, threadIdx.x, p.weights.k, 32));
  if (element.stores) p.store(element.row, element.col, sum + bias[threadIdx.y]);
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_early(kernel, p, stream); }
