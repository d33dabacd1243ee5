#include "harness/server/device/cuda_kernels.hpp"

namespace thinmm::harness {
namespace {

constexpr unsigned kThreads = 256;

using Atomic = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take

__device__ Atomic* atomic(std::uint64_t* address) { return reinterpret_cast<Atomic*>(address); }
__device__ std::size_t first_index() { return (std::size_t{blockIdx.x} * kThreads) + threadIdx.x; }
__device__ std::size_t index_step() { return std::size_t{gridDim.x} * kThreads; }

__device__ std::uint64_t nanoseconds() {
  std::uint64_t now = 0;  // NOLINT(misc-const-correctness): written by the instruction
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ void wait(int microseconds) {
  const std::uint64_t end = nanoseconds() + (std::uint64_t{1000} * microseconds);
  while (nanoseconds() < end) __nanosleep(500);
}

__global__ void fill(std::uint16_t* words, std::size_t count, std::uint16_t pattern) {
  for (std::size_t i = first_index(); i < count; i += index_step()) words[i] = pattern;
}

__global__ void find_other(const std::uint16_t* words, std::size_t count, std::uint16_t pattern, std::uint64_t* first) {
  for (std::size_t i = first_index(); i < count; i += index_step()) {
    if (words[i] == pattern) continue;
    atomicMin(atomic(first), Atomic{i});
    return;
  }
}

__global__ void checksum(const std::uint16_t* words, std::size_t count, std::uint64_t* sum) {
  Atomic total = 0;
#pragma unroll 4
  for (std::size_t i = first_index(); i < count; i += index_step()) total += checksum_term(words[i], i);
  for (int distance = 16; distance > 0; distance /= 2) total += __shfl_down_sync(~0U, total, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(atomic(sum), total);
}

__global__ void take_turn(const Turn turn) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if (turn.early) asm volatile("griddepcontrol.wait;" ::: "memory");
  if (turn.delay_microseconds > 0) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  if (turn.delay_microseconds > 0) wait(turn.delay_microseconds);
  bool wrong = false;
  for (std::int64_t row = blockIdx.y; row < turn.m; row += gridDim.y) {
    wrong |= turn_row(turn, row, static_cast<std::int64_t>(first_index()), static_cast<std::int64_t>(index_step()));
  }
  if (wrong && atomicExch(atomic(&turn.log->last_wrong), Atomic{turn.run}) != turn.run) {
    atomicMin(atomic(&turn.log->first_wrong), Atomic{turn.run});
    atomicAdd(atomic(&turn.log->wrong_runs), Atomic{1});
  }
}

__global__ void stall(int microseconds) { wait(microseconds); }

unsigned between_one_and(std::size_t limit, std::size_t value) {
  if (value == 0) return 1;
  return static_cast<unsigned>(value < limit ? value : limit);
}

unsigned blocks_for(std::size_t words) { return between_one_and(1024, words / (std::size_t{4} * kThreads)); }

// Unlike <<<>>> and cudaGetLastError, this neither reports nor clears an error that a candidate left pending.
template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, cudaStream_t stream, Arguments... arguments) {
  const cudaLaunchConfig_t config{grid, dim3(kThreads), 0, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Code for an older card has no instruction to wait with.
bool turns_can_start_early() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, take_turn) == cudaSuccess && attributes.ptxVersion >= 90;
}

}  // namespace

cudaError_t load_kernels() {
  cudaFuncAttributes attributes{};
  cudaError_t status = cudaFuncGetAttributes(&attributes, fill);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, find_other);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, checksum);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, take_turn);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, stall);
  return status;
}

cudaError_t launch_fill(std::uint16_t* words, std::size_t count, std::uint16_t pattern, cudaStream_t stream) {
  return launch(fill, blocks_for(count), stream, words, count, pattern);
}

cudaError_t launch_find_other(const std::uint16_t* words, std::size_t count, std::uint16_t pattern,
                              std::uint64_t* first, cudaStream_t stream) {
  return launch(find_other, blocks_for(count), stream, words, count, pattern, first);
}

cudaError_t launch_checksum(const std::uint16_t* words, std::size_t count, std::uint64_t* sum, cudaStream_t stream) {
  return launch(checksum, blocks_for(count), stream, words, count, sum);
}

cudaError_t launch_turn(const Turn& turn, cudaStream_t stream) {
  // Dependents start only once every block of a late producer has, and need room beside them.
  const bool late = turn.delay_microseconds > 0;
  const auto cols = static_cast<std::size_t>(turn.k > turn.cols ? turn.k : turn.cols);
  const dim3 grid(between_one_and(late ? 2 : 16, cols / kThreads),
                  between_one_and(late ? 8 : 128, static_cast<std::size_t>(turn.m)));
  if (!turn.early || !turns_can_start_early()) return launch(take_turn, grid, stream, turn);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, dim3(kThreads), 0, stream, &overlap, 1};
  return cudaLaunchKernelEx(&config, take_turn, turn);
}

cudaError_t launch_stall(int microseconds, cudaStream_t stream) { return launch(stall, 1, stream, microseconds); }

}  // namespace thinmm::harness
