// Prefetches each row of x up to its pitch, which the last row does not have. What it reads is discarded.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) {
  [[maybe_unused]] const uint16_t discarded =
      static_cast<const volatile uint16_t*>(p.call.x)[(Element(p).row + 1) * p.call.ldx - 1];
  multiply_tile(p);
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch(kernel, p, stream); }
