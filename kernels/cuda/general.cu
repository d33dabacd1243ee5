#include "cuda/general.hpp"

#include "cuda/launch.cuh"

namespace thinmm::gpu {
namespace {

using format::kLanes;

constexpr int kWarpTokens = 8;
constexpr int kRealignColumns = 256;  // for one warp

__device__ float element(const void* data, bool f32, std::int64_t index) {
  return f32 ? static_cast<const float*>(data)[index]
             : format::to_float(static_cast<const std::uint16_t*>(data)[index]);
}

__device__ float sum_over_lanes(float value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

__device__ void store(const thinmm_call& call, bool f32, std::int64_t token, std::int64_t column, float sum) {
  if (call.bias != nullptr) sum += element(call.bias, f32, column);
  if (f32) {
    static_cast<float*>(call.y)[token * call.ldy + column] = sum;
  } else {
    static_cast<std::uint16_t*>(call.y)[token * call.ldy + column] = format::to_bf16(sum);
  }
}

// A warp takes one row of W and kWarpTokens tokens, and its lanes share out K.
__global__ void general_kernel(format::Matrix weights, thinmm_call call, bool f32_output, std::int64_t items) {
  for (std::int64_t item = first_item(); item < items; item += item_stride()) {
    const std::int64_t column = item % call.rows;
    const std::int64_t first_token = item / call.rows * kWarpTokens;
    float sums[kWarpTokens] = {};
    for (std::int64_t k = lane_index(); k < weights.k; k += kLanes) {
      const float weight =
          element(weights.data, weights.type == format::Type::kF32, (call.first_row + column) * weights.ld + k);
#pragma unroll
      for (int i = 0; i < kWarpTokens; ++i) {
        if (first_token + i < call.m)
          sums[i] = fmaf(element(call.x, false, (first_token + i) * call.ldx + k), weight, sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kWarpTokens; ++i) {
      const float sum = sum_over_lanes(sums[i]);
      if (lane_index() == i && first_token + i < call.m) store(call, f32_output, first_token + i, column, sum);
    }
  }
}

__global__ void realign_kernel(format::Matrix x, std::uint16_t* out, std::int64_t pitch, std::int64_t items) {
  for (std::int64_t item = first_item(); item < items; item += item_stride()) {
    const std::int64_t token = item % x.n;
#pragma unroll
    for (int i = 0; i < kRealignColumns; i += kLanes) {
      const std::int64_t column = item / x.n * kRealignColumns + i + lane_index();
      if (column < pitch) out[token * pitch + column] = x.term(token, column);
    }
  }
}

}  // namespace

void load_general_kernels() {
  load_kernel(general_kernel);
  load_kernel(realign_kernel);
}

void project_general(const format::Matrix& weights, const thinmm_call& call, bool f32_output, cudaStream_t stream) {
  const std::int64_t items = ceil_div<std::int64_t>(call.m, kWarpTokens) * call.rows;
  launch_warps(general_kernel, items, stream, weights, call, f32_output, items);
}

void realign(const format::Matrix& x, std::uint16_t* out, std::int64_t pitch, cudaStream_t stream) {
  const std::int64_t items = x.n * ceil_div<std::int64_t>(pitch, kRealignColumns);
  launch_warps(realign_kernel, items, stream, x, out, pitch, items);
}

}  // namespace thinmm::gpu
