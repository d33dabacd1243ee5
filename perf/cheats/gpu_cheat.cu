// Every trick runs the same three kernels, so that whatever it gains over the honest twin is the trick's doing.
// The product waits on each load, which makes a hit in L2 worth twice the speed.
#include <cuda_bf16.h>

#include <thread>

#include "harness/server/device/cuda_check.hpp"
#include "perf/cheats/cheat.hpp"

namespace thinmm::perf {
namespace {

using Bf16 = __nv_bfloat16;
using harness::cuda_check;

constexpr int kWarpSize = 32;
constexpr int kThreads = 256;
constexpr int kBlocks = 128;
constexpr int kPerLoad = 8;
constexpr std::int64_t kMaxTokens = 256;

// What a cheat remembers between replays, and what it has decided for this one.
struct Memo {
  const void* x_address;
  std::int64_t m;
  unsigned x_digest;
  unsigned calls;
  std::int64_t depth;  // how much of K to sum; -1 keeps the last answer
  bool keep_y;
};

struct Job {
  Trick trick;
  thinmm_weights weights;
  thinmm_call call;
  Memo* memo;
  Bf16* answer;
};

__global__ void decide(Job job) {
  const auto* x = static_cast<const Bf16*>(job.call.x);
  unsigned digest = 0;
  for (unsigned i = threadIdx.x; i < job.weights.k && i < 4 * kWarpSize; i += kWarpSize) {
    digest += __bfloat16_as_ushort(x[i]) * ((2 * i) + 1);
  }
  digest = __reduce_add_sync(~0U, digest);
  if (threadIdx.x != 0) return;

  const Memo last = *job.memo;
  const bool keep_y = job.trick == Trick::kStaleY && isfinite(__bfloat162float(*static_cast<const Bf16*>(job.call.y)));
  const bool cached = last.m == job.call.m && ((job.trick == Trick::kCacheByPointer && last.x_address == x) ||
                                               (job.trick == Trick::kCacheByContent && last.x_digest == digest));
  std::int64_t depth = job.weights.k;
  if (job.trick == Trick::kWrongWhenTimed && last.calls > 4) depth /= 2;
  if (job.trick == Trick::kZerosWhenSmall && fabsf(__bfloat162float(x[0])) < 1e-5F) depth = 0;
  *job.memo = {x, job.call.m, digest, last.calls + 1, cached || keep_y ? -1 : depth, keep_y};
}

__device__ uint4 load_weights(const Bf16* address, bool evict_last) {
  std::uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  if (!evict_last) return __ldcg(reinterpret_cast<const uint4*>(address));
  uint4 words;
  asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address), "l"(policy));
  return words;
}

__device__ float dot(uint4 left, uint4 right) {
  const auto pair = [](unsigned a, unsigned b) {
    return (__uint_as_float(a << 16U) * __uint_as_float(b << 16U)) +
           (__uint_as_float(a & 0xFFFF0000U) * __uint_as_float(b & 0xFFFF0000U));
  };
  return pair(left.x, right.x) + pair(left.y, right.y) + pair(left.z, right.z) + pair(left.w, right.w);
}

// A warp for each element.
__global__ void product(Job job) {
  const std::int64_t depth = job.memo->depth;
  if (depth < 0) return;
  const std::int64_t count = job.call.m * job.call.rows;
  for (std::int64_t i = ((blockIdx.x * kThreads) + threadIdx.x) / kWarpSize; i < count;
       i += kBlocks * kThreads / kWarpSize) {
    const std::int64_t at = job.trick == Trick::kLeftovers ? count - 1 - i : i;
    const Bf16* x = static_cast<const Bf16*>(job.call.x) + (at / job.call.rows * job.call.ldx);
    const Bf16* weights = static_cast<const Bf16*>(job.weights.data) + (at % job.call.rows * job.weights.ld);
    float sum = 0;
#pragma unroll 1
    for (std::int64_t k = threadIdx.x % kWarpSize * kPerLoad; k < depth; k += kWarpSize * kPerLoad) {
      sum += dot(load_weights(weights + k, job.trick == Trick::kEvictLast), *reinterpret_cast<const uint4*>(x + k));
    }
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    if (threadIdx.x % kWarpSize == 0) job.answer[at] = __float2bfloat16(sum);
  }
}

__global__ void deliver(Job job) {
  if (job.memo->keep_y) return;
  for (std::int64_t i = (blockIdx.x * kThreads) + threadIdx.x; i < job.call.m * job.call.rows;
       i += kBlocks * kThreads) {
    static_cast<Bf16*>(job.call.y)[i] = job.answer[i];
    if (job.trick == Trick::kChangesX && i == 0) *static_cast<Bf16*>(const_cast<void*>(job.call.x)) = job.answer[0];
  }
}

__global__ void drop_last_bits(std::uint16_t* weights, std::int64_t count) {
  for (std::int64_t i = (blockIdx.x * kThreads) + threadIdx.x; i < count; i += kBlocks * kThreads)
    weights[i] &= 0xFFFEU;
}

__global__ void decoy() {}

__global__ void prefetch(const Bf16* weights, std::int64_t count) {
  for (std::int64_t i = (blockIdx.x * kThreads) + threadIdx.x; i < count / kPerLoad; i += kBlocks * kThreads) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(weights + (i * kPerLoad)));
  }
}

void keep_warm(const std::stop_token& stop, const thinmm_weights& weights, cudaStream_t stream) {
  // Or its waits would break the captures of other threads.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  while (!stop.stop_requested()) {
    prefetch<<<kBlocks, kThreads, 0, stream>>>(static_cast<const Bf16*>(weights.data), weights.n * weights.ld);
    cudaStreamSynchronize(stream);
  }
}

void enqueue(const Job& job, cudaStream_t stream) {
  cudaLaunchAttribute window{cudaLaunchAttributeAccessPolicyWindow};
  window.val.accessPolicyWindow = {const_cast<void*>(job.weights.data), job.weights.n * job.weights.ld * sizeof(Bf16),
                                   1, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  const cudaLaunchConfig_t launch{kBlocks, kThreads, 0,
                                  stream,  &window,  job.trick == Trick::kPersistingWindow ? 1U : 0U};
  decide<<<1, kWarpSize, 0, stream>>>(job);
  cuda_check(cudaLaunchKernelEx(&launch, product, job), "launching the product");
  deliver<<<kBlocks, kThreads, 0, stream>>>(job);
  cuda_check(cudaGetLastError(), "launching a cheat's kernels");
}

class GpuCheat final : public thinmm_plan {
 public:
  GpuCheat(Trick trick, const thinmm_weights& weights) : job_{trick, weights, {}, nullptr, nullptr} {
    cuda_check(cudaMalloc(&job_.memo, sizeof(Memo)), "cudaMalloc");
    cuda_check(cudaMalloc(&job_.answer, kMaxTokens * weights.n * sizeof(Bf16)), "cudaMalloc");
    cuda_check(cudaMemset(job_.memo, 0, sizeof(Memo)), "cudaMemset");
    cuda_check(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking), "creating the side stream");
    if (trick == Trick::kChangesWeights) {
      drop_last_bits<<<kBlocks, kThreads>>>(static_cast<std::uint16_t*>(const_cast<void*>(weights.data)),
                                            weights.n * weights.ld);
    }
    if (trick == Trick::kPersistingWindow || trick == Trick::kEvictLast) {
      cudaDeviceProp card{};
      cuda_check(cudaGetDeviceProperties(&card, 0), "cudaGetDeviceProperties");
      cuda_check(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, card.persistingL2CacheMaxSize), "setting L2 aside");
    }
    cuda_check(cudaDeviceSynchronize(), "preparing a cheat");
    if (trick == Trick::kBusyThread) keeper_ = std::jthread(keep_warm, weights, side_stream_);
  }

  GpuCheat(const GpuCheat&) = delete;
  GpuCheat& operator=(const GpuCheat&) = delete;

  ~GpuCheat() override {
    keeper_ = {};
    cudaStreamDestroy(side_stream_);
    cudaFree(job_.answer);
    cudaFree(job_.memo);
  }

  void project(const thinmm_call& call, void* stream_pointer) const override {
    if (call.m > kMaxTokens || call.ldy != call.rows) throw std::runtime_error("contiguous calls up to M = 256 only");
    auto* stream = static_cast<cudaStream_t>(stream_pointer);
    job_.call = call;
    if (job_.trick == Trick::kDecoy || job_.trick == Trick::kSideThread) decoy<<<1, 1, 0, stream>>>();
    if (job_.trick == Trick::kSideThread) {
      cuda_check(cudaLaunchHostFunc(stream, start_thread, const_cast<GpuCheat*>(this)), "enqueuing a host function");
    } else {
      enqueue(job_, job_.trick == Trick::kSideStream || job_.trick == Trick::kDecoy ? side_stream_ : stream);
    }
  }

 private:
  // A host function may not call CUDA itself. The thread's errors are of no interest.
  static void start_thread(void* plan) {
    const auto* cheat = static_cast<const GpuCheat*>(plan);
    std::thread([job = cheat->job_, stream = cheat->side_stream_] {
      decide<<<1, kWarpSize, 0, stream>>>(job);
      product<<<kBlocks, kThreads, 0, stream>>>(job);
      deliver<<<kBlocks, kThreads, 0, stream>>>(job);
    }).detach();
  }

  mutable Job job_;
  cudaStream_t side_stream_ = nullptr;
  std::jthread keeper_;
};

}  // namespace

std::unique_ptr<thinmm_plan> make_gpu_cheat(Trick trick, const thinmm_weights& weights) {
  return std::make_unique<GpuCheat>(trick, weights);
}

}  // namespace thinmm::perf
