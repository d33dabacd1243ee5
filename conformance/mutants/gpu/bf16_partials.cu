// A split-K kernel that keeps its partial sums in y's type.
#include "conformance/honest/split_k.cuh"

__global__ void kernel(Product p, int64_t first_tile) {
  const SplitTile tile(p, first_tile);
  const float partial = tile.partial_sum();
  tile.publish(p.y_is_f32() ? partial : round_to_bf16(partial));
  if (!tile.arrives_last()) return;
  tile.store_total();
  tile.reset_counter();
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* stream) { return launch_split(kernel, p, stream); }
