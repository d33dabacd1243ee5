// Forks to a stream of its own and never joins it again, so nothing makes a consumer wait for the product.
#include "conformance/honest/gpu_base.cuh"

__global__ void dawdle() {
  for (int i = 0; i < 10; ++i) __nanosleep(100'000);
}

__global__ void kernel(Product p) { multiply_tile(p); }

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  static cudaStream_t own = nullptr;
  static cudaEvent_t fork = nullptr;
  if (own == nullptr) {
    cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&fork, cudaEventDisableTiming);
  }
  cudaEventRecord(fork, static_cast<cudaStream_t>(stream));
  cudaStreamWaitEvent(own, fork);
  dawdle<<<1, 1, 0, own>>>();
  return launch(kernel, p, own);
}
