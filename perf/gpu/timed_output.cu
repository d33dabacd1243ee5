#include "harness/server/device/cuda_check.hpp"
#include "perf/worker/timed_output.hpp"

namespace thinmm::perf {
namespace {

constexpr int kThreads = 1024;
constexpr int kWarpSize = 32;

__global__ void __launch_bounds__(kThreads) write_x_kernel(WatchedCall call, std::uint64_t x_seed) {
  write_inputs(call, x_seed, (static_cast<std::int64_t>(blockIdx.x) * kThreads) + threadIdx.x);
}

__device__ double warp_sum(double value) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

__device__ double block_sum(double value) {
  static_assert(kThreads == kWarpSize * kWarpSize);
  __shared__ double of_warps[kWarpSize];
  value = warp_sum(value);
  __syncthreads();  // the sum before this one has been read
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return warp_sum(of_warps[threadIdx.x % kWarpSize]);
}

// A block for each row.
__global__ void __launch_bounds__(kThreads) verify_kernel(WatchedCall call, std::uint64_t x_seed) {
  RowSums sums = sum_and_poison(call, x_seed, blockIdx.x, threadIdx.x, kThreads);
  for (double& difference : sums.differences) difference = block_sum(difference);
  sums.size = block_sum(sums.size);
  sums.input_changes = block_sum(sums.input_changes);
  if (threadIdx.x != 0) return;
  const Tally found = tally_row(call, sums);
  atomicAdd(&call.tally->squared_errors, found.squared_errors);
  atomicAdd(&call.tally->rows, found.rows);
  atomicAdd(&call.tally->rows_out_of_bounds, found.rows_out_of_bounds);
  atomicAdd(&call.tally->rows_not_finite, found.rows_not_finite);
  atomicAdd(&call.tally->rows_of_x_changed, found.rows_of_x_changed);
}

}  // namespace

void write_x_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream) {
  const auto blocks = static_cast<unsigned>((count_inputs(call) + kThreads - 1) / kThreads);
  write_x_kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(call, x_seed);
  harness::cuda_check(cudaGetLastError(), "launching the kernel that writes x");
}

void verify_on_gpu(const WatchedCall& call, std::uint64_t x_seed, void* stream) {
  verify_kernel<<<static_cast<unsigned>(call.m), kThreads, 0, static_cast<cudaStream_t>(stream)>>>(call, x_seed);
  harness::cuda_check(cudaGetLastError(), "launching the kernel that verifies y");
}

}  // namespace thinmm::perf
