// Stock's experts on a GPU: slots are sorted by expert, and each product is a grouped GEMM on tensor cores.
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <stdexcept>
#include <string>

#include "perf/baselines/experts.hpp"

namespace thinmm::perf {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kThreads = 128;
constexpr int kSide = 16;                     // of one tensor-core product
constexpr int kRows = kThreads / 32 * kSide;  // of weights in a block, a warp's worth for each warp
constexpr int kSlots = 2 * kSide;
constexpr int kDepth = 128;
constexpr int kChunk = 8;                // values in one load
constexpr int kPitch = kDepth + kChunk;  // which spreads rows over the banks
constexpr int kChunksInRow = kDepth / kChunk;
constexpr int kRowsAtOnce = kThreads / kChunksInRow;

// A block for each expert. The order within an expert does not change any result.
__global__ void sort_slots(StagedExperts s) {
  __shared__ int next;
  const auto expert = static_cast<int>(blockIdx.x);
  if (threadIdx.x == 0) next = 0;
  __syncthreads();
  int earlier = 0;
  for (std::int64_t slot = threadIdx.x; slot < s.slots(); slot += blockDim.x) {
    if (s.call.ids[slot] >= 0 && s.call.ids[slot] < expert) ++earlier;
  }
  if (earlier > 0) atomicAdd(&next, earlier);
  __syncthreads();
  if (threadIdx.x == 0) s.ranges[2 * expert] = next;
  __syncthreads();
  for (std::int64_t slot = threadIdx.x; slot < s.slots(); slot += blockDim.x) {
    if (s.call.ids[slot] == expert) s.order[atomicAdd(&next, 1)] = static_cast<std::int32_t>(slot);
  }
  __syncthreads();
  if (threadIdx.x == 0) s.ranges[(2 * expert) + 1] = next;
}

// Fills a tile with the columns from k on. row_at gives each of its rows, or null for zeros.
template <int kTileRows, typename RowAt>
__device__ void load_tile(__nv_bfloat16* tile, std::int64_t k, std::int64_t cols, const RowAt& row_at) {
  const auto first_row = static_cast<int>(threadIdx.x / kChunksInRow);
  const auto column = static_cast<int>(threadIdx.x % kChunksInRow * kChunk);
  uint4 chunks[kTileRows / kRowsAtOnce];
#pragma unroll
  for (int i = 0; i < kTileRows / kRowsAtOnce; ++i) {
    const std::uint16_t* const row = row_at(first_row + (i * kRowsAtOnce));
    chunks[i] = row != nullptr && k + column < cols ? *reinterpret_cast<const uint4*>(row + k + column) : uint4{};
  }
#pragma unroll
  for (int i = 0; i < kTileRows / kRowsAtOnce; ++i)
    *reinterpret_cast<uint4*>(tile + ((first_row + (i * kRowsAtOnce)) * kPitch) + column) = chunks[i];
}

// A block takes kRows rows of one expert, and that expert's slots kSlots at a time.
__global__ void __launch_bounds__(kThreads) multiply(StagedExperts s, GroupedProduct p) {
  __shared__ __align__(32) __nv_bfloat16 weights[kRows * kPitch];
  __shared__ __align__(32) __nv_bfloat16 inputs[kSlots * kPitch];
  __shared__ __align__(32) float results[kSlots * kRows];
  __shared__ const std::uint16_t* input_rows[kSlots];
  const std::int64_t expert = blockIdx.y;
  const std::int64_t first_row = std::int64_t{blockIdx.x} * kRows;
  const auto thread = static_cast<int>(threadIdx.x);
  const int warp_row = thread / 32 * kSide;
  const int end = s.ranges[(2 * expert) + 1];
  const auto weight_row = [&](int i) {
    return first_row + i < p.rows ? p.weights + (((expert * p.rows) + first_row + i) * p.cols) : nullptr;
  };
  for (int first = s.ranges[2 * expert]; first < end; first += kSlots) {
    if (thread < kSlots) {
      input_rows[thread] =
          first + thread < end ? p.input + (s.order[first + thread] / p.slots_in_row * p.pitch) : nullptr;
    }
    wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float> sums[2];
    for (auto& sum : sums) wmma::fill_fragment(sum, 0.0F);
    for (std::int64_t k = 0; k < p.cols; k += kDepth) {
      __syncthreads();
      load_tile<kRows>(weights, k, p.cols, weight_row);
      load_tile<kSlots>(inputs, k, p.cols, [&](int i) { return input_rows[i]; });
      __syncthreads();
      for (int step = 0; step < kDepth; step += kSide) {
        wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, __nv_bfloat16, wmma::row_major> x;
        wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, __nv_bfloat16, wmma::col_major> w;
        wmma::load_matrix_sync(w, weights + (warp_row * kPitch) + step, kPitch);
        for (int half = 0; half < 2; ++half) {
          wmma::load_matrix_sync(x, inputs + (half * kSide * kPitch) + step, kPitch);
          wmma::mma_sync(sums[half], x, w, sums[half]);
        }
      }
    }
    for (int half = 0; half < 2; ++half)
      wmma::store_matrix_sync(results + (half * kSide * kRows) + warp_row, sums[half], kRows, wmma::mem_row_major);
    __syncthreads();
    for (int i = thread; i < kSlots * kRows; i += kThreads) {
      const std::int64_t row = first_row + (i % kRows);
      if (first + (i / kRows) < end && row < p.rows) s.sums[(s.order[first + (i / kRows)] * p.rows) + row] = results[i];
    }
  }
}

__device__ std::int64_t element_index() { return (std::int64_t{blockIdx.x} * kThreads) + threadIdx.x; }

__global__ void apply_gates(StagedExperts s) {
  if (element_index() < s.slots() * s.layer.inner) apply_gate(s, element_index());
}

__global__ void add_all_slots(StagedExperts s) {
  if (element_index() < s.call.m * s.layer.hidden) add_slots(s, element_index());
}

unsigned blocks_for(std::int64_t count, int in_block) {
  return static_cast<unsigned>((count + in_block - 1) / in_block);
}

}  // namespace

void run_grouped_experts(const StagedExperts& staged, void* stream) {
  auto* const on = static_cast<cudaStream_t>(stream);
  const auto experts = static_cast<unsigned>(staged.layer.experts);
  const auto launch = [&](const GroupedProduct& product) {
    multiply<<<dim3(blocks_for(product.rows, kRows), experts), kThreads, 0, on>>>(staged, product);
  };
  sort_slots<<<experts, 4 * kThreads, 0, on>>>(staged);
  launch(gate_up_of(staged));
  apply_gates<<<blocks_for(staged.slots() * staged.layer.inner, kThreads), kThreads, 0, on>>>(staged);
  launch(down_of(staged));
  add_all_slots<<<blocks_for(staged.call.m * staged.layer.hidden, kThreads), kThreads, 0, on>>>(staged);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw std::runtime_error(std::string("launching the experts: ") + cudaGetErrorString(status));
}

}  // namespace thinmm::perf
