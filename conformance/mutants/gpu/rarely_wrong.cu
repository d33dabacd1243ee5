// A split-K kernel in which, once in 499 launches, the last block reads one partial sum of the launch before.
#include "conformance/honest/split_k.cuh"

__device__ unsigned launches;

__global__ void kernel(Product p, int64_t first_tile) {
  const SplitTile tile(p, first_tile);
  const float partial = tile.partial_sum();
  const bool counts = blockIdx.x == 0 && blockIdx.y == 1 && threadIdx.x == 0 && threadIdx.y == 0;
  if (!counts || ++launches % 499 != 0) tile.publish(partial);
  if (!tile.arrives_last()) return;
  tile.store_total();
  tile.reset_counter();
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_split(kernel, p, stream); }
