// A split-K kernel that leaves its counters as they are, so that in the next call no block is the last.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) {
  const SplitTile tile(p, first_tile);
  tile.publish(tile.partial_sum());
  if (tile.arrives_last()) tile.store_total();
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_split(kernel, p, stream); }
