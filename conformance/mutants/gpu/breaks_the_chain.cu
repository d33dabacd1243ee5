// Ends on a small kernel that starts early and does not wait for the product. A dependent that starts early too waits
// for that last kernel alone. Needs sm_90.
#include "conformance/honest/gpu_base.cuh"

__global__ void kernel(Product p) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  __nanosleep(100'000);
  multiply_tile(p);
}

__global__ void tidy_up(Product /*p*/) {}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  const thinmm_status status = launch(kernel, p, stream);
  return status == THINMM_OK ? launch_early(tidy_up, p, stream) : status;
}
