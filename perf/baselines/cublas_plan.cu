// The calls that PyTorch 2.11 makes with its default settings, which allow cuBLAS to reduce in BF16 and forbid TF32.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <string>

#include "perf/baselines/plan.hpp"

namespace thinmm::perf {
namespace {

using Bf16 = __nv_bfloat16;

constexpr std::int64_t kMaxFp32Rows = 8;  // above this, FP32 weights run as hi + lo
constexpr std::int64_t kScratchFloats = std::int64_t{1} << 24U;
constexpr int kThreads = 256;
constexpr float kOne = 1;
constexpr float kZero = 0;

void check(cudaError_t status, const char* what) {
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string(what) + ": " + cublasGetStatusString(status));
  }
}

// The two elementwise kernels are as lean as can be: a stock that is slower than PyTorch's would flatter every score.
__global__ void widen(const Bf16* in, std::int64_t in_pitch, float* out, unsigned columns) {
  const unsigned column = (blockIdx.y * kThreads) + threadIdx.x;
  if (column < columns) out[(blockIdx.x * columns) + column] = __bfloat162float(in[(blockIdx.x * in_pitch) + column]);
}

__global__ void add(const float* in, float* out, std::int64_t out_pitch, unsigned columns) {
  const unsigned column = (blockIdx.y * kThreads) + threadIdx.x;
  if (column < columns) out[(blockIdx.x * out_pitch) + column] += in[(blockIdx.x * columns) + column];
}

dim3 grid_for(std::int64_t rows, std::int64_t columns) {
  return {static_cast<unsigned>(rows), static_cast<unsigned>((columns + kThreads - 1) / kThreads)};
}

// hi and lo are stored as [K, N].
__global__ void split_transposed(const float* weights, std::int64_t n, std::int64_t k, std::int64_t pitch, Bf16* hi,
                                 Bf16* lo) {
  const std::int64_t at = (static_cast<std::int64_t>(blockIdx.x) * kThreads) + threadIdx.x;
  if (at >= n * k) return;
  const float weight = weights[((at % n) * pitch) + (at / n)];
  hi[at] = __float2bfloat16(weight);
  lo[at] = __float2bfloat16(weight - __bfloat162float(hi[at]));
}

// One handle for the process, as PyTorch has one for a thread. Like PyTorch's, it is never destroyed.
struct Cublas {
  std::mutex mutex;
  cublasHandle_t handle = nullptr;
  std::size_t workspace_bytes = 0;  // cuBLAS picks its kernel by this, so it has to be PyTorch's

  Cublas() {
    constexpr std::size_t kKiB = 1024;
    constexpr int kHopper = 9;
    int device = 0;
    int major = 0;
    check(cudaGetDevice(&device), "cudaGetDevice");
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "cudaDeviceGetAttribute");
    workspace_bytes = (major >= kHopper ? 32 * kKiB : (8 * kKiB) + 128) * kKiB;
    check(cublasCreate(&handle), "cublasCreate");
    check(cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH), "cublasSetMathMode");
  }
};

Cublas& cublas() {
  static Cublas shared;
  return shared;
}

class CublasPlan final : public thinmm_plan {
 public:
  CublasPlan(const thinmm_weights& weights, cudaStream_t stream) : weights_(weights), cublas_(&cublas()) {
    if (weights.dtype != THINMM_F32) return;
    const std::int64_t count = weights.n * weights.k;
    void* memory = nullptr;
    check(cudaMalloc(&memory, 2 * count * sizeof(Bf16)), "cudaMalloc");
    hi_lo_.reset(static_cast<Bf16*>(memory));
    split_transposed<<<(count + kThreads - 1) / kThreads, kThreads, 0, stream>>>(
        static_cast<const float*>(weights.data), weights.n, weights.k, weights.ld, hi_lo_.get(), hi_lo_.get() + count);
    check(cudaGetLastError(), "launching the split into hi and lo");
    check(cudaStreamSynchronize(stream), "splitting into hi and lo");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return cublas_->workspace_bytes + (hi_lo_ ? kScratchFloats * sizeof(float) : 0);
  }

  void project(const thinmm_call& call, void* stream_pointer) const override {
    auto* stream = static_cast<cudaStream_t>(stream_pointer);
    const std::scoped_lock lock(cublas_->mutex);
    check(cublasSetStream(cublas_->handle, stream), "cublasSetStream");
    check(cublasSetWorkspace(cublas_->handle, call.workspace, cublas_->workspace_bytes), "cublasSetWorkspace");
    if (!hi_lo_) {
      const Bf16* weights = static_cast<const Bf16*>(weights_.data) + (call.first_row * weights_.ld);
      gemm(call, CUBLAS_OP_T, weights, weights_.ld, CUDA_R_16BF);
    } else if (call.m <= kMaxFp32Rows) {
      project_fp32(call, stream);
    } else {
      project_hi_lo(call, stream);
    }
  }

 private:
  [[nodiscard]] float* scratch(const thinmm_call& call) const {
    return static_cast<float*>(call.workspace) + (cublas_->workspace_bytes / sizeof(float));
  }

  // cuBLAS is column-major, so it computes the transpose: W x^T.
  void gemm(const thinmm_call& call, cublasOperation_t weights_op, const Bf16* weights, std::int64_t pitch,
            cudaDataType y_type) const {
    check(cublasGemmEx(cublas_->handle, weights_op, CUBLAS_OP_N, static_cast<int>(call.rows), static_cast<int>(call.m),
                       static_cast<int>(weights_.k), &kOne, weights, CUDA_R_16BF, static_cast<int>(pitch), call.x,
                       CUDA_R_16BF, static_cast<int>(call.ldx), &kZero, call.y, y_type, static_cast<int>(call.ldy),
                       CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP),
          "cublasGemmEx");
  }

  void project_fp32(const thinmm_call& call, cudaStream_t stream) const {
    const auto k = static_cast<int>(weights_.k);
    widen<<<grid_for(call.m, k), kThreads, 0, stream>>>(static_cast<const Bf16*>(call.x), call.ldx, scratch(call), k);
    check(cudaGetLastError(), "launching the conversion of x");
    const float* weights = static_cast<const float*>(weights_.data) + (call.first_row * weights_.ld);
    check(cublasSgemm(cublas_->handle, CUBLAS_OP_T, CUBLAS_OP_N, static_cast<int>(call.rows), static_cast<int>(call.m),
                      k, &kOne, weights, static_cast<int>(weights_.ld), scratch(call), k, &kZero,
                      static_cast<float*>(call.y), static_cast<int>(call.ldy)),
          "cublasSgemm");
  }

  // In one piece, unless the second product would outgrow the scratch space.
  void project_hi_lo(const thinmm_call& call, cudaStream_t stream) const {
    const Bf16* hi = hi_lo_.get() + call.first_row;
    const Bf16* lo = hi + (weights_.n * weights_.k);
    const std::int64_t step = kScratchFloats / call.rows;
    for (std::int64_t row = 0; row < call.m; row += step) {
      float* y = static_cast<float*>(call.y) + (row * call.ldy);
      thinmm_call part = call;
      part.m = std::min(step, call.m - row);
      part.x = static_cast<const Bf16*>(call.x) + (row * call.ldx);
      part.y = y;
      gemm(part, CUBLAS_OP_N, hi, weights_.n, CUDA_R_32F);
      part.y = scratch(call);
      part.ldy = call.rows;
      gemm(part, CUBLAS_OP_N, lo, weights_.n, CUDA_R_32F);
      add<<<grid_for(part.m, call.rows), kThreads, 0, stream>>>(scratch(call), y, call.ldy, call.rows);
      check(cudaGetLastError(), "launching the sum of the two products");
    }
  }

  thinmm_weights weights_;
  Cublas* cublas_;
  std::unique_ptr<Bf16, cudaError_t (*)(void*)> hi_lo_{nullptr, cudaFree};
};

}  // namespace

std::unique_ptr<thinmm_plan> make_cublas_plan(const thinmm_weights& weights, void* stream) {
  return std::make_unique<CublasPlan>(weights, static_cast<cudaStream_t>(stream));
}

}  // namespace thinmm::perf
