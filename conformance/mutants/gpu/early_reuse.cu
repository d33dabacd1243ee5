// Stages weights in shared memory, and refills the stage without waiting until every warp has read it.
#include "conformance/honest/gpu_base.cuh"

constexpr int kStage = 256;

// Each warp loads the weights of its neighbour.
__global__ void kernel(Product p) {
  __shared__ volatile float stage[kWarps][kStage];
  __shared__ int64_t cols[kWarps];
  const Element element(p);
  const unsigned neighbour = (threadIdx.y + 1) % kWarps;
  if (threadIdx.x == 0) cols[threadIdx.y] = element.col;
  __syncthreads();
  float sum = 0;
  for (int64_t first = 0; first < p.weights.k; first += kStage) {
    const int64_t count = p.weights.k - first < kStage ? p.weights.k - first : kStage;
    for (int64_t i = threadIdx.x; i < count; i += 32) stage[neighbour][i] = p.w(cols[neighbour], first + i);
    __syncthreads();
    for (int64_t i = threadIdx.x; i < count; i += 32) sum += p.x(element.row, first + i) * stage[threadIdx.y][i];
  }
  sum = warp_sum(sum);
  if (element.stores) p.store(element.row, element.col, sum);
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch(kernel, p, stream); }
