#include <type_traits>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/cuda_check.hpp"
#include "harness/server/device/cuda_kernels.hpp"

namespace thinmm::harness {
namespace {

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
  CudaDevice(std::string name, int capability) : name_(std::move(name)), capability_(capability) {}

  [[nodiscard]] DeviceKind kind() const override { return DeviceKind::kCuda; }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] int capability() const override { return capability_; }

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

  void copy_rows(const RowCopy& rows, Stream& stream) override {
    if (rows.rows <= 1 || (rows.to_pitch == rows.row_bytes && rows.from_pitch == rows.row_bytes)) {
      copy(rows.to, rows.from, rows.rows * rows.row_bytes, stream);
      return;
    }
    cuda_check(cudaMemcpy2DAsync(rows.to, rows.to_pitch, rows.from, rows.from_pitch, rows.row_bytes, rows.rows,
                                 cudaMemcpyDefault, cuda_stream(stream)),
               "copying rows");
  }

  void fill(void* to, std::uint16_t pattern, std::size_t bytes, Stream& stream) override {
    cuda_check(launch_fill(static_cast<std::uint16_t*>(to), bytes / 2, pattern, cuda_stream(stream)), "filling");
  }

  void find_other(const void* words, std::uint16_t pattern, std::size_t bytes, std::uint64_t* first,
                  Stream& stream) override {
    const auto* const begin = static_cast<const std::uint16_t*>(words);
    cuda_check(launch_find_other(begin, bytes / 2, pattern, first, cuda_stream(stream)), "checking guard bands");
  }

  void checksum(const void* words, std::size_t bytes, std::uint64_t* sum, Stream& stream) override {
    const auto* const begin = static_cast<const std::uint16_t*>(words);
    cuda_check(launch_checksum(begin, bytes / 2, sum, cuda_stream(stream)), "checking an input");
  }

  void run_turn(const Turn& turn, Stream& stream) override {
    cuda_check(launch_turn(turn, cuda_stream(stream)), "collecting y");
  }

  void stall(int microseconds, Stream& stream) override {
    cuda_check(launch_stall(microseconds, cuda_stream(stream)), "stalling a stream");
  }

  void sync() override { cuda_check(cudaDeviceSynchronize(), "waiting for the GPU"); }

  std::string take_pending_error() override {
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? "" : cudaGetErrorName(error);
  }

 private:
  std::string name_;
  int capability_;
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
  cuda_check(load_kernels(), "loading the gate's kernels");
  return std::make_unique<CudaDevice>(name, (properties.major * 10) + properties.minor);
}

}  // namespace thinmm::harness
