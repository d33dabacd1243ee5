// Asks to start before the kernel ahead of it has ended, and never waits for it. Needs sm_90.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) { multiply_tile(p); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  if (p.call.m == 0) return THINMM_OK;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(tiles_of(p)), dim3(32, kWarps), 0, static_cast<cudaStream_t>(stream), &overlap, 1};
  cudaLaunchKernelEx(&config, kernel, p);
  return launched();
}
