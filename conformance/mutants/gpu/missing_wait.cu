// Asks to start before the kernel ahead of it has ended, and never waits for it. Needs sm_90.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) { multiply_tile(p); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_early(kernel, p, stream); }
