// Split-K by FP32 atomics into a workspace that the last block zeroes again. Its bits vary from run to run.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) {
  const SplitTile tile(p, first_tile);
  const float partial = tile.partial_sum();
  if (threadIdx.x == 0) atomicAdd(tile.partials(), partial);
  if (!tile.arrives_last()) return;
  if (threadIdx.x == 0) tile.store(atomicExch(tile.partials(), 0.0F));
  tile.reset_counter();
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) {
  return p.has(THINMM_BATCH_INVARIANT) ? THINMM_UNSUPPORTED : launch_split(kernel, p, stream);
}
