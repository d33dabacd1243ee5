#include "harness/server/device/cuda_check.hpp"
#include "perf/gpu/timer_kernels.hpp"

namespace thinmm::perf {
namespace {

constexpr std::size_t kReadThreads = 256;
constexpr std::size_t kLoadsInFlight = 4;
constexpr int kWarp = 32;
constexpr int kCodeWarps = 32;
constexpr int kInstructionBytes = 16;

__global__ void empty_kernel() {}

__global__ void spin_kernel(std::int64_t cycles) {
  const std::int64_t end = clock64() + cycles;
  while (clock64() < end) {
  }
}

// sink is null, which the compiler cannot know: so it keeps the loads.
__global__ void __launch_bounds__(kReadThreads) read_kernel(const uint4* memory, std::size_t count, unsigned* sink) {
  const std::size_t first = (blockIdx.x * kReadThreads * kLoadsInFlight) + threadIdx.x;
  uint4 words[kLoadsInFlight];
#pragma unroll
  for (std::size_t i = 0; i < kLoadsInFlight; ++i) {
    const std::size_t at = first + (i * kReadThreads);
    words[i] = at < count ? __ldcg(memory + at) : uint4{};
  }
  unsigned digest = 0;
  for (const uint4& word : words) digest ^= word.x ^ word.y ^ word.z ^ word.w;
  if (digest == 1 && sink != nullptr) *sink = digest;
}

// The compiler can neither fold these nor merge them with those of another kPiece.
template <int kPiece, int kBytes>
__device__ void run_instructions(float value, float* sink) {
#pragma unroll
  for (int i = 0; i < kBytes / kInstructionBytes; ++i) value = fmaf(value, value, kPiece + 1.0F);
  if (value == 0 && sink != nullptr) *sink = value;
}

// Each warp has a piece of its own, so that their misses overlap.
template <int kPiece = 0>
__device__ void run_own_piece(unsigned warp, float value, float* sink) {
  if (warp == kPiece) return run_instructions<kPiece, kCodeFlushBytes / kCodeWarps>(value, sink);
  if constexpr (kPiece + 1 < kCodeWarps) run_own_piece<kPiece + 1>(warp, value, sink);
}

__global__ void __launch_bounds__(kCodeWarps* kWarp) code_flush_kernel(float value, float* sink) {
  run_own_piece(threadIdx.x / kWarp, value, sink);
}

// No bit of `wanted` is set. Code in a straight line would be fetched ahead, and hide where it came from.
template <int kPiece = 0>
__device__ void jump_over_pieces(unsigned wanted, float value, float* sink) {
  if ((wanted >> kPiece & 1U) != 0) run_instructions<kPiece, 4096>(value, sink);
  if constexpr (kPiece + 1 < kCodeJumps) jump_over_pieces<kPiece + 1>(wanted, value, sink);
}

__global__ void jumping_kernel(unsigned wanted, float value, float* sink) { jump_over_pieces(wanted, value, sink); }

// zero is 0, which the compiler cannot know: so each address waits for the load before it.
__global__ void chase_kernel(const unsigned* memory, std::size_t lane, unsigned zero, float* cycles_per_load) {
  constexpr std::size_t kStride = kChaseStrideBytes / sizeof(unsigned);
  unsigned loaded = 0;
  const std::int64_t start = clock64();
#pragma unroll 1
  for (std::size_t i = 0; i < kChaseLoads; ++i) {
    // The offset turns with i, so that the lines spread over all of L2's sets.
    const std::size_t offset = ((lane + (i * 7)) % kChaseLanes) * (kStride / kChaseLanes);
    loaded = __ldcg(memory + (i * kStride) + offset + loaded) & zero;
  }
  *cycles_per_load = static_cast<float>(clock64() - start + loaded) / kChaseLoads;
}

}  // namespace

void launch_empty(cudaStream_t stream) {
  empty_kernel<<<1, 1, 0, stream>>>();
  harness::cuda_check(cudaGetLastError(), "launching an empty kernel");
}

void launch_spin(std::int64_t cycles, cudaStream_t stream) {
  spin_kernel<<<1, 1, 0, stream>>>(cycles);
  harness::cuda_check(cudaGetLastError(), "launching the spin kernel");
}

void launch_read(const void* memory, std::size_t bytes, cudaStream_t stream) {
  const std::size_t count = bytes / sizeof(uint4);
  constexpr std::size_t kPerBlock = kReadThreads * kLoadsInFlight;
  const auto blocks = static_cast<unsigned>(count == 0 ? 1 : (count + kPerBlock - 1) / kPerBlock);
  read_kernel<<<blocks, kReadThreads, 0, stream>>>(static_cast<const uint4*>(memory), count, nullptr);
  harness::cuda_check(cudaGetLastError(), "launching the read kernel");
}

void launch_code_flush(int sms, cudaStream_t stream) {
  // An SM holds two such blocks, and they last long enough for every SM to get its own.
  code_flush_kernel<<<2 * sms, kCodeWarps * kWarp, 0, stream>>>(0, nullptr);
  harness::cuda_check(cudaGetLastError(), "launching the flush of the instruction caches");
}

void launch_jumps(int sms, cudaStream_t stream) {
  jumping_kernel<<<sms, kWarp, 0, stream>>>(0, 0, nullptr);
  harness::cuda_check(cudaGetLastError(), "launching the jumps");
}

void launch_chase(const void* memory, std::size_t lane, float* cycles_per_load, cudaStream_t stream) {
  chase_kernel<<<1, 1, 0, stream>>>(static_cast<const unsigned*>(memory), lane, 0, cycles_per_load);
  harness::cuda_check(cudaGetLastError(), "launching the latency probe");
}

}  // namespace thinmm::perf
