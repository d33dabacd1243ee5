// Launching the kernels that run on every GPU. They all loop over their work, so any grid covers it.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "cuda/runtime.hpp"
#include "format/layout.hpp"

namespace thinmm::gpu {

constexpr int kBlockWarps = 8;
constexpr unsigned kAllLanes = 0xffffffffU;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x); }
__device__ inline std::int64_t first_item() { return std::int64_t{blockIdx.x} * kBlockWarps + threadIdx.y; }
__device__ inline std::int64_t item_stride() { return std::int64_t{gridDim.x} * kBlockWarps; }

// One warp for each item.
template <class... Parameters, class... Arguments>
void launch_warps(void (*kernel)(Parameters...), std::int64_t items, cudaStream_t stream, Arguments... arguments) {
  constexpr std::int64_t kMaxBlocks = 1 << 20;
  const auto blocks = static_cast<unsigned>(std::min(ceil_div<std::int64_t>(items, kBlockWarps), kMaxBlocks));
  const cudaLaunchConfig_t config{.gridDim = blocks, .blockDim = {format::kLanes, kBlockWarps}, .stream = stream};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Kernel>
void load_kernel(Kernel* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
}

}  // namespace thinmm::gpu
