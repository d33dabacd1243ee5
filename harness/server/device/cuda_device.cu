// Device on a GPU, with its kernels.
#include <type_traits>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/cuda_check.hpp"
#include "harness/server/device/turn.hpp"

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

__global__ void fill_kernel(std::uint16_t* words, std::size_t count, std::uint16_t pattern) {
  for (std::size_t i = first_index(); i < count; i += index_step()) words[i] = pattern;
}

__global__ void find_other_kernel(const std::uint16_t* words, std::size_t count, std::uint16_t pattern,
                                  std::uint64_t* first) {
  for (std::size_t i = first_index(); i < count; i += index_step()) {
    if (words[i] == pattern) continue;
    atomicMin(atomic(first), Atomic{i});
    return;
  }
}

__global__ void checksum_kernel(const std::uint16_t* words, std::size_t count, std::uint64_t* sum) {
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

__global__ void stall_kernel(int microseconds) { wait(microseconds); }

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

// Loading a kernel on its first launch may wait for the whole device, which would undo a test of concurrency.
void load_kernels(auto*... kernels) {
  cudaFuncAttributes attributes{};
  (cuda_check(cudaFuncGetAttributes(&attributes, kernels), "loading the gate's kernels"), ...);
}

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

class CudaStream final : public Stream {
 public:
  CudaStream() {
    cudaStream_t stream = nullptr;
    cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream);
  }

  [[nodiscard]] void* handle() const override { return stream_.get(); }
  void sync() override { cuda_check(cudaStreamSynchronize(stream_.get()), "waiting for a stream"); }

 private:
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
};

class CudaGraph final : public Graph {
 public:
  explicit CudaGraph(cudaGraph_t graph) : graph_(graph, cudaGraphDestroy) {
    cudaGraphExec_t exec = nullptr;
    cuda_check(cudaGraphInstantiate(&exec, graph, 0), "instantiating a graph");
    exec_.reset(exec);
  }

  [[nodiscard]] void* handle() const override { return graph_.get(); }
  void launch(Stream& stream) override {
    cuda_check(cudaGraphLaunch(exec_.get(), cuda_stream(stream)), "replaying a graph");
  }

 private:
  Owned<cudaGraph_t> graph_;
  Owned<cudaGraphExec_t> exec_{nullptr, cudaGraphExecDestroy};
};

class CudaDevice final : public Device {
 public:
  using Device::Device;

  Memory allocate(std::size_t bytes) override {
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, round_up(bytes, 256));
    if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
    cuda_check(status, "allocating GPU memory");
    return {std::shared_ptr<std::byte>(static_cast<std::byte*>(data), cudaFree), bytes};
  }

  Memory allocate_fenced(std::size_t bytes) override { return allocate_fenced_on_gpu(bytes); }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(); }

  // The global mode turns an allocation or a sync inside `enqueue` into an error.
  std::unique_ptr<Graph> capture(Stream& stream, std::function<void()> enqueue) override {
    cuda_check(cudaStreamBeginCapture(cuda_stream(stream), cudaStreamCaptureModeGlobal), "beginning a capture");
    cudaGraph_t graph = nullptr;
    try {
      enqueue();
    } catch (...) {
      if (cudaStreamEndCapture(cuda_stream(stream), &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    cuda_check(cudaStreamEndCapture(cuda_stream(stream), &graph),
               "capturing a call, which must not allocate, synchronise or leave work on another stream");
    return std::make_unique<CudaGraph>(graph);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream& stream) override {
    if (bytes > 0) cuda_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda_stream(stream)), "copying");
  }

  void spread_rows(void* to, std::size_t pitch, const void* from, std::size_t row_bytes, std::size_t rows,
                   Stream& stream) override {
    if (rows <= 1 || pitch == row_bytes) return copy(to, from, rows * row_bytes, stream);
    cuda_check(cudaMemcpy2DAsync(to, pitch, from, row_bytes, row_bytes, rows, cudaMemcpyDefault, cuda_stream(stream)),
               "copying rows");
  }

  void fill(void* to, std::uint16_t pattern, std::size_t bytes, Stream& stream) override {
    cuda_check(launch(fill_kernel, blocks_for(bytes / 2), cuda_stream(stream), static_cast<std::uint16_t*>(to),
                      bytes / 2, pattern),
               "filling");
  }

  void find_other(const void* words, std::uint16_t pattern, std::size_t bytes, std::uint64_t* first,
                  Stream& stream) override {
    const auto* const begin = static_cast<const std::uint16_t*>(words);
    cuda_check(launch(find_other_kernel, blocks_for(bytes / 2), cuda_stream(stream), begin, bytes / 2, pattern, first),
               "checking guard bands");
  }

  void checksum(const void* words, std::size_t bytes, std::uint64_t* sum, Stream& stream) override {
    const auto* const begin = static_cast<const std::uint16_t*>(words);
    cuda_check(launch(checksum_kernel, blocks_for(bytes / 2), cuda_stream(stream), begin, bytes / 2, sum),
               "checking an input");
  }

  void run_turn(const Turn& turn, Stream& stream) override {
    cuda_check(launch_turn(turn, cuda_stream(stream)), "collecting y");
  }

  void stall(int microseconds, Stream& stream) override {
    cuda_check(launch(stall_kernel, 1, cuda_stream(stream), microseconds), "stalling a stream");
  }

  void sync() override { cuda_check(cudaDeviceSynchronize(), "waiting for the GPU"); }

  std::string take_pending_error() override {
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? "" : cudaGetErrorName(error);
  }
};

}  // namespace

std::unique_ptr<Device> open_cuda_device() {
  int count = 0;
  cuda_check(cudaGetDeviceCount(&count), "looking for a GPU");
  cudaDeviceProp properties{};
  cuda_check(cudaGetDeviceProperties(&properties, 0), "asking for the GPU's properties");
  const std::string name = static_cast<const char*>(properties.name);
  if (properties.major < 8) throw DeviceError(name + " is older than sm_80");
  cuda_check(cudaSetDevice(0), "opening the GPU");
  load_kernels(fill_kernel, find_other_kernel, checksum_kernel, take_turn, stall_kernel);
  return std::make_unique<CudaDevice>(name, (properties.major * 10) + properties.minor);
}

}  // namespace thinmm::harness
