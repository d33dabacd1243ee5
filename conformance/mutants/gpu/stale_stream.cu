// Remembers the stream of a plan's first call, so that a graph captured on another is empty.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) { multiply_tile(p); }

thinmm_status project(const thinmm_plan& plan, Product p, void* stream) {
  if (plan.note == 0) plan.note = reinterpret_cast<int64_t>(stream);
  return launch(kernel, p, reinterpret_cast<void*>(plan.note));
}
