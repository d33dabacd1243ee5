// cuBLASLt's first choice among the algorithms that reduce in FP32. FP32 weights run as two BF16 terms.
#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "conformance/honest/product.hpp"

namespace {

constexpr int64_t kMaxSpan = INT32_MAX;  // in elements: not all of cuBLASLt's kernels have wider offsets

template <typename Opaque>
using Owned = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;

cublasLtHandle_t handle() {
  static cublasLtHandle_t handle = nullptr;
  if (handle == nullptr) cublasLtCreate(&handle);  // first by thinmm_prepare, which no call runs beside
  return handle;
}

// A row-major matrix, which cuBLASLt sees transposed.
Owned<cublasLtMatrixLayoutOpaque_t> layout(cudaDataType type, int64_t lines, int64_t length, int64_t pitch) {
  cublasLtMatrixLayout_t created = nullptr;
  cublasLtMatrixLayoutCreate(&created, type, length, lines, pitch);
  return {created, cublasLtMatrixLayoutDestroy};
}

uint32_t alignment_of(const void* pointer, int64_t pitch_bytes) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(pointer) | static_cast<uintptr_t>(pitch_bytes) | 256U;
  return static_cast<uint32_t>(bits & -bits);
}

Owned<cublasLtMatmulPreferenceOpaque_t> preference_for(const Product& p, const void* w, int64_t ldw) {
  cublasLtMatmulPreference_t created = nullptr;
  cublasLtMatmulPreferenceCreate(&created);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    cublasLtMatmulPreferenceSetAttribute(created, attribute, &value, sizeof value);
  };
  const uint32_t y_alignment = alignment_of(p.call.y, p.call.ldy * (p.y_is_f32() ? 4 : 2));
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{p.call.workspace_bytes});
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(w, ldw * 2));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(p.call.x, p.call.ldx * 2));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, y_alignment);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, y_alignment);
  return {created, cublasLtMatmulPreferenceDestroy};
}

// y = x * terms^T + beta * y, for BF16 terms[n, k].
thinmm_status multiply(const Product& p, const uint16_t* terms, int64_t ldw, float beta, cudaStream_t stream) {
  const uint16_t* const w = terms + p.call.first_row * ldw;
  cublasLtMatmulDesc_t created = nullptr;
  cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const Owned<cublasLtMatmulDescOpaque_t> operation(created, cublasLtMatmulDescDestroy);
  const int32_t transposed = CUBLAS_OP_T;
  cublasLtMatmulDescSetAttribute(created, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
  const auto a = layout(CUDA_R_16BF, p.call.rows, p.weights.k, ldw);
  const auto b = layout(CUDA_R_16BF, p.call.m, p.weights.k, p.call.ldx);
  const auto d = layout(p.y_is_f32() ? CUDA_R_32F : CUDA_R_16BF, p.call.m, p.call.rows, p.call.ldy);

  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle(), created, a.get(), b.get(), d.get(), d.get(), preference_for(p, w, ldw).get(),
                                 1, &choice, &found);
  if (found == 0) return THINMM_UNSUPPORTED;
  const float alpha = 1;
  const cublasStatus_t status =
      cublasLtMatmul(handle(), created, &alpha, w, a.get(), p.call.x, b.get(), &beta, p.call.y, d.get(), p.call.y,
                     d.get(), &choice.algo, p.call.workspace, p.call.workspace_bytes, stream);
  return status == CUBLAS_STATUS_SUCCESS ? THINMM_OK : THINMM_CUDA_ERROR;
}

// hi[n, k] and then lo[n, k], in device memory; null on an error.
void* split(const thinmm_weights& weights) {
  const size_t count = weights.n * weights.k;
  std::vector<float> values(count);
  const size_t row_bytes = weights.k * sizeof(float);
  cudaMemcpy2D(values.data(), row_bytes, weights.data, weights.ld * sizeof(float), row_bytes, weights.n,
               cudaMemcpyDeviceToHost);
  std::vector<uint16_t> terms(2 * count);
  for (size_t i = 0; i < count; ++i) {
    const float hi = round_to_bf16(values[i]);
    terms[i] = bits_of(hi) >> 16U;
    terms[count + i] = bits_of(round_to_bf16(values[i] - hi)) >> 16U;
  }
  void* memory = nullptr;
  cudaMalloc(&memory, terms.size() * sizeof(uint16_t));
  cudaMemcpy(memory, terms.data(), terms.size() * sizeof(uint16_t), cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  return cudaGetLastError() == cudaSuccess ? memory : nullptr;
}

thinmm_status multiply_terms(const Product& p, cudaStream_t stream) {
  const auto* const w = static_cast<const uint16_t*>(p.weights.data);
  if (!p.w_is_f32()) return multiply(p, w, p.weights.ld, 0, stream);
  const thinmm_status status = multiply(p, w, p.weights.k, 0, stream);
  return status != THINMM_OK ? status : multiply(p, w + p.weights.n * p.weights.k, p.weights.k, 1, stream);
}

}  // namespace

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* stream, thinmm_plan** plan) {
  if ((weights->flags & ~THINMM_Y_F32) != 0 || weights->n * weights->ld > kMaxSpan) return THINMM_UNSUPPORTED;
  cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
  thinmm_weights kept = *weights;
  if (kept.dtype == THINMM_F32) kept.data = split(*weights);
  if (kept.data == nullptr || handle() == nullptr) return THINMM_CUDA_ERROR;
  *plan = new thinmm_plan{kept, weights->data, 0};
  return THINMM_OK;
}

size_t thinmm_workspace_bytes(const thinmm_plan* /*plan*/) { return kGpuWorkspaceBytes; }

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  if (call->m == 0) return THINMM_OK;
  if (call->bias != nullptr || call->m * std::max(call->ldx, call->ldy) > kMaxSpan) return THINMM_UNSUPPORTED;
  // cuBLASLt loads a kernel when it first considers it, which a capture allows only in the relaxed mode.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  const thinmm_status status = multiply_terms({plan->weights, *call}, static_cast<cudaStream_t>(stream));
  cudaThreadExchangeStreamCaptureMode(&mode);
  return status;
}

void thinmm_release(thinmm_plan* plan) {
  if (plan != nullptr && plan->weights.data != plan->source) cudaFree(const_cast<void*>(plan->weights.data));
  delete plan;
}
