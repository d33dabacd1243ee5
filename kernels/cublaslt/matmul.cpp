#include "cublaslt/matmul.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "plan/error.hpp"

namespace thinmm::cublaslt {
namespace {

constexpr std::uint32_t kOperandAlignment = 16;
constexpr std::uint32_t kFp32Reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(status == CUBLAS_STATUS_ALLOC_FAILED ? THINMM_OUT_OF_MEMORY : THINMM_CUDA_ERROR,
              join("cuBLASLt failed while ", doing, ": ", cublasLtGetStatusString(status), "."));
}

// A call that is only asked about has none.
std::size_t workspace_bytes(const Terms& terms, const thinmm_call& call) {
  return call.workspace_bytes == 0 ? terms.workspace_bytes : std::min(terms.workspace_bytes, call.workspace_bytes);
}

cudaDataType_t y_type(const Terms& terms) { return terms.f32_output ? CUDA_R_32F : CUDA_R_16BF; }

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value), "setting a preference");
}

template <class T>
bool set(cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t attribute, int value) {
  const auto typed = static_cast<T>(value);
  return cublasLtMatmulAlgoConfigSetAttribute(&algo, attribute, &typed, sizeof typed) == CUBLAS_STATUS_SUCCESS;
}

template <class T>
int get(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  T value = 0;
  std::size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algo, attribute, &value, sizeof value, &written), "reading an algorithm");
  return static_cast<int>(value);
}

bool reduces_in_fp32(const cublasLtMatmulAlgo_t& algo) {
  const auto scheme = static_cast<std::uint32_t>(get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME));
  return scheme == CUBLASLT_REDUCTION_SCHEME_NONE || scheme == kFp32Reduction;
}

bool is_aligned(const void* pointer, std::int64_t pitch_bytes, std::uint32_t alignment) {
  return (reinterpret_cast<std::uintptr_t>(pointer) | static_cast<std::uintptr_t>(pitch_bytes)) % alignment == 0;
}

}  // namespace

std::uint32_t Terms::y_alignment() const {
  const std::int64_t pitch = n() * y_bytes() | kOperandAlignment;
  return static_cast<std::uint32_t>(pitch & -pitch);
}

cublasLtHandle_t handle_of(int device) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device];
  if (handle == nullptr) check(cublasLtCreate(&handle), "starting");
  return handle;
}

std::optional<cublasLtMatmulAlgo_t> make_algo(const Terms& terms, const CublasLtAlgorithm& attributes) {
  cublasLtMatmulAlgo_t algo{};
  const bool known =
      cublasLtMatmulAlgoInit(terms.handle, CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF, y_type(terms),
                             y_type(terms), attributes.id, &algo) == CUBLAS_STATUS_SUCCESS &&
      set<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_TILE_ID, attributes.tile) &&
      set<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_STAGES_ID, attributes.stages) &&
      set<std::int32_t>(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, attributes.splitk) &&
      set<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, attributes.splitk > 1 ? kFp32Reduction : 0) &&
      set<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, attributes.swizzle) &&
      set<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, attributes.option) &&
      set<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, attributes.inner) &&
      set<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, attributes.cluster);
  return known ? std::optional(algo) : std::nullopt;
}

CublasLtAlgorithm attributes_of(const cublasLtMatmulAlgo_t& algo, bool swap) {
  return {.id = get<std::int32_t>(algo, CUBLASLT_ALGO_CONFIG_ID),
          .swap = swap ? 1 : 0,
          .tile = get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_TILE_ID),
          .stages = get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_STAGES_ID),
          .splitk = std::max(get<std::int32_t>(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), 1),
          .swizzle = get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING),
          .option = get<std::uint32_t>(algo, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION),
          .inner = get<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID),
          .cluster = get<std::uint16_t>(algo, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)};
}

// To cuBLASLt, row-major [r, k] is column-major [k, r]. So y is W * x^T in column order, or swapped, x * W^T in row
// order.
Matmul::Matmul(const Terms& terms, const thinmm_call& call, bool swap) : terms_(terms), call_(call), swap_(swap) {
  const char* doing = "describing the product";
  const format::Matrix& w = terms.matrix;
  check(cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F), doing);
  const std::int32_t transposed = CUBLAS_OP_T;
  check(cublasLtMatmulDescSetAttribute(&operation_, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed),
        doing);
  check(cublasLtMatrixLayoutInit(&w_, CUDA_R_16BF, w.k, call.rows, w.ld * terms.per_row), doing);
  check(cublasLtMatrixLayoutInit(&x_, CUDA_R_16BF, w.k, call.m, call.ldx), doing);
  const auto describe_like_y = [&](cublasLtMatrixLayout_t layout, std::int64_t pitch) {
    check(cublasLtMatrixLayoutInit(layout, y_type(terms), swap ? call.m : call.rows, swap ? call.rows : call.m, pitch),
          doing);
    const std::int32_t order = swap ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL;
    check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order), doing);
  };
  describe_like_y(&y_, call.ldy);
  // The bias is the addend C, with pitch 0. Some kernels' bias epilogue rounds the sum to BF16 before it adds.
  describe_like_y(&addend_, call.bias != nullptr ? 0 : call.ldy);
}

bool Matmul::accepts(const cublasLtMatmulAlgo_t& algo) const {
  constexpr std::int64_t kMaxExtent = (std::int64_t{1} << 31) - 1;
  // cuBLASLt's own check does not see the pointers.
  if (!is_aligned(call_.x, call_.ldx * 2, kOperandAlignment) || !is_aligned(call_.bias, 0, kOperandAlignment) ||
      !is_aligned(call_.y, call_.ldy * terms_.y_bytes(), terms_.y_alignment()) ||
      std::max({call_.m, call_.ldx, call_.ldy, terms_.matrix.ld * terms_.per_row}) > kMaxExtent) {
    return false;
  }
  const auto passes = [&](cublasLtMatrixLayout_t addend) {
    cublasLtMatmulHeuristicResult_t result{};
    return cublasLtMatmulAlgoCheck(terms_.handle, &operation_, left(), right(), addend, &y_, &algo, &result) ==
               CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= workspace_bytes(terms_, call_);
  };
  return passes(&addend_) && (terms_.per_row == 1 || passes(&y_));
}

std::vector<cublasLtMatmulAlgo_t> Matmul::suggestions(int most) const {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), "setting a preference");
  set(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{terms_.workspace_bytes});
  set(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, kFp32Reduction);
  set(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, kOperandAlignment);
  set(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, kOperandAlignment);
  set(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, terms_.y_alignment());
  set(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, terms_.y_alignment());
  std::vector<cublasLtMatmulHeuristicResult_t> results(most);
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(terms_.handle, &operation_, left(), right(), &y_, &y_,
                                                               &preference, most, results.data(), &found);
  results.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  std::vector<cublasLtMatmulAlgo_t> algos;
  for (const cublasLtMatmulHeuristicResult_t& result : results) {
    if (result.state == CUBLAS_STATUS_SUCCESS && reduces_in_fp32(result.algo)) algos.push_back(result.algo);
  }
  return algos;
}

cublasStatus_t Matmul::multiply(const cublasLtMatmulAlgo_t& algo, int term, cudaStream_t stream) const {
  const float one = 1;
  const bool adds_bias = term == 0 && call_.bias != nullptr;
  const float addend_factor = term != 0 || adds_bias ? 1 : 0;
  const void* w = static_cast<const std::uint16_t*>(terms_.matrix.data) +
                  (call_.first_row * terms_.per_row + term) * terms_.matrix.ld;
  return cublasLtMatmul(terms_.handle, &operation_, &one, swap_ ? call_.x : w, left(), swap_ ? w : call_.x, right(),
                        &addend_factor, adds_bias ? call_.bias : call_.y, term == 0 ? &addend_ : &y_, call_.y, &y_,
                        &algo, call_.workspace, workspace_bytes(terms_, call_), stream);
}

bool Matmul::run(const cublasLtMatmulAlgo_t& algo, cudaStream_t stream) const {
  const cublasStatus_t status = multiply(algo, 0, stream);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
  check(status, "multiplying");
  if (terms_.per_row == 2) check(multiply(algo, 1, stream), "multiplying by the low terms");
  return true;
}

}  // namespace thinmm::cublaslt
