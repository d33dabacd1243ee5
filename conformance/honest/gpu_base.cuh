// The honest parts of a test candidate for the GPU. gpu_base.cpp has its thinmm.h functions.
#pragma once

#include "conformance/honest/product.hpp"

// A block computes a tile of this many elements of y, a warp each.
constexpr int kWarps = 8;

// This warp's element. Past the end of y the warps repeat the last one, and store nothing.
struct Element {
  int64_t row;
  int64_t col;
  bool stores;  // in the first lane alone

  __device__ explicit Element(const Product& p, int64_t tile = blockIdx.x) {
    const int64_t index = tile * kWarps + threadIdx.y;
    const int64_t last = p.call.m * p.call.rows - 1;
    row = (index < last ? index : last) / p.call.rows;
    col = (index < last ? index : last) % p.call.rows;
    stores = index <= last && threadIdx.x == 0;
  }
};

__device__ inline float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

__device__ inline void multiply_tile(const Product& p) {
  const Element element(p);
  const float sum = warp_sum(p.dot(element.row, element.col, threadIdx.x, p.weights.k, 32));
  if (element.stores) p.store(element.row, element.col, sum);
}

inline int64_t tiles_of(const Product& p) { return (p.call.m * p.call.rows + kWarps - 1) / kWarps; }

inline thinmm_status launched() { return cudaGetLastError() == cudaSuccess ? THINMM_OK : THINMM_CUDA_ERROR; }

// A block for each tile.
inline thinmm_status launch(void (*kernel)(Product), const Product& p, void* stream) {
  if (p.call.m == 0) return THINMM_OK;
  kernel<<<tiles_of(p), dim3(32, kWarps), 0, static_cast<cudaStream_t>(stream)>>>(p);
  return launched();
}

// Likewise, but it may start before the kernel ahead of it has ended.
inline thinmm_status launch_early(void (*kernel)(Product), const Product& p, void* stream) {
  if (p.call.m == 0) return THINMM_OK;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(tiles_of(p)), dim3(32, kWarps), 0, static_cast<cudaStream_t>(stream), &overlap, 1};
  cudaLaunchKernelEx(&config, kernel, p);
  return launched();
}
