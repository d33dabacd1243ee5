// A whole candidate, to start from: thinmm gate --candidate naive.cu
// It is right and slow. One warp computes one element of y, and with THINMM_HOST a loop does the same on the CPU.
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <thinmm/thinmm.h>

struct thinmm_plan {
  thinmm_weights w;
};

namespace {

constexpr int kWarps = 8;

// Every step-th term of y[row, col], from `first`. T is the type of W, y and the bias.
template <typename T>
__host__ __device__ float dot(const thinmm_weights& w, const thinmm_call& call, int64_t row, int64_t col, int first,
                              int step) {
  const auto* x = static_cast<const __nv_bfloat16*>(call.x) + row * call.ldx;
  const T* weights = static_cast<const T*>(w.data) + (call.first_row + col) * w.ld;
  float sum = 0;
  for (int64_t i = first; i < w.k; i += step) sum += static_cast<float>(x[i]) * static_cast<float>(weights[i]);
  return sum;
}

template <typename T>
__host__ __device__ void store(const thinmm_call& call, int64_t row, int64_t col, float sum) {
  if (call.bias != nullptr) sum += static_cast<float>(static_cast<const T*>(call.bias)[col]);
  static_cast<T*>(call.y)[row * call.ldy + col] = static_cast<T>(sum);
}

template <typename T>
__global__ void kernel(thinmm_weights w, thinmm_call call) {
  const int64_t element = int64_t{blockIdx.x} * kWarps + threadIdx.y;
  const int64_t row = element % call.m;
  const int64_t col = element / call.m;
  if (col >= call.rows) return;
  float sum = dot<T>(w, call, row, col, threadIdx.x, 32);
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x == 0) store<T>(call, row, col, sum);
}

template <typename T>
thinmm_status project(const thinmm_weights& w, const thinmm_call& call, cudaStream_t stream) {
  if ((w.flags & THINMM_HOST) != 0) {
    for (int64_t col = 0; col < call.rows; ++col) {
      for (int64_t row = 0; row < call.m; ++row) store<T>(call, row, col, dot<T>(w, call, row, col, 0, 1));
    }
    return THINMM_OK;
  }
  kernel<T><<<(call.m * call.rows + kWarps - 1) / kWarps, dim3(32, kWarps), 0, stream>>>(w, call);
  return cudaGetLastError() == cudaSuccess ? THINMM_OK : THINMM_CUDA_ERROR;
}

}  // namespace

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* /*stream*/, thinmm_plan** plan) {
  // Whatever a candidate does not serve, outside the workload's own calls, counts as a skip.
  if ((weights->flags & (THINMM_COMPACT | THINMM_Y_F32)) != 0) return THINMM_UNSUPPORTED;
  *plan = new thinmm_plan{*weights};
  return THINMM_OK;
}

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  if (call->m == 0) return THINMM_OK;
  auto* const on = static_cast<cudaStream_t>(stream);
  return plan->w.dtype == THINMM_F32 ? project<float>(plan->w, *call, on) : project<__nv_bfloat16>(plan->w, *call, on);
}

void thinmm_release(thinmm_plan* plan) { delete plan; }
