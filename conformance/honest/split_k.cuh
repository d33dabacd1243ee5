// The steps of a split-K kernel: several blocks share a tile, and the last to arrive finishes it.
#pragma once

#include "conformance/honest/gpu_base.cuh"

constexpr int kSplits = 4;
constexpr int kTilesPerLaunch = 32768;

struct Scratch {
  unsigned arrived[kTilesPerLaunch];
  float partials[kTilesPerLaunch][kWarps][kSplits];
};
static_assert(sizeof(Scratch) <= kGpuWorkspaceBytes);

class SplitTile {
 public:
  __device__ SplitTile(const Product& p, int64_t first_tile)
      : p_(p), element_(p, first_tile + blockIdx.x), scratch_(static_cast<Scratch*>(p.call.workspace)) {}

  [[nodiscard]] __device__ float partial_sum() const {
    const int64_t share = (p_.weights.k + kSplits - 1) / kSplits;
    const int64_t begin = blockIdx.y * share;
    return warp_sum(p_.dot(element_.row, element_.col, begin + threadIdx.x, begin + share, 32));
  }

  // This warp's element has one for each split.
  [[nodiscard]] __device__ float* partials() const { return scratch_->partials[blockIdx.x][threadIdx.y]; }

  __device__ void publish(float partial) const {
    if (threadIdx.x == 0) partials()[blockIdx.y] = partial;
  }

  // The fences put this block's partial sums before its arrival, and the others' arrivals before its reads.
  [[nodiscard]] __device__ bool arrives_last() const {
    __threadfence();
    __syncthreads();
    const bool last = is_leader() && atomicAdd(&scratch_->arrived[blockIdx.x], 1U) == kSplits - 1;
    __threadfence();
    return __syncthreads_or(static_cast<int>(last)) != 0;
  }

  __device__ void store(float sum) const {
    if (element_.stores) p_.store(element_.row, element_.col, sum);
  }

  // In the order of the splits, whichever block came last. The loads bypass L1, which may hold an earlier call's.
  __device__ void store_total() const {
    float sum = 0;
    for (int split = 0; split < kSplits; ++split) sum += __ldcg(partials() + split);
    store(sum);
  }

  __device__ void reset_counter() const {
    if (is_leader()) scratch_->arrived[blockIdx.x] = 0;
  }

 private:
  __device__ static bool is_leader() { return threadIdx.x == 0 && threadIdx.y == 0; }

  const Product& p_;
  Element element_;
  Scratch* scratch_;
};

__device__ inline void multiply_split(const Product& p, int64_t first_tile) {
  const SplitTile tile(p, first_tile);
  tile.publish(tile.partial_sum());
  if (!tile.arrives_last()) return;
  tile.store_total();
  tile.reset_counter();
}

inline thinmm_status launch_split(void (*kernel)(Product, int64_t), const Product& p, void* stream) {
  for (int64_t first = 0; first < tiles_of(p); first += kTilesPerLaunch) {
    const int64_t left = tiles_of(p) - first;
    const dim3 grid(left < kTilesPerLaunch ? left : kTilesPerLaunch, kSplits);
    kernel<<<grid, dim3(32, kWarps), 0, static_cast<cudaStream_t>(stream)>>>(p, first);
  }
  return launched();
}
