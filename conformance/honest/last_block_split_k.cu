// Split-K through the workspace, summed in a fixed order by the block that arrives last.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) { multiply_split(p, first_tile); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_split(kernel, p, stream); }
