// Computes the byte offset of a row of x in 32 bits.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) {
  const Element element(p);
  Product row = p;
  row.call.x = static_cast<const uint16_t*>(p.call.x) + (static_cast<uint32_t>(element.row * p.call.ldx * 2) / 2);
  const float sum = warp_sum(row.dot(0, element.col, threadIdx.x, p.weights.k, 32));
  if (element.stores) p.store(element.row, element.col, sum);
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch(kernel, p, stream); }
