// One projection described to cuBLASLt.
#pragma once

#include <cublasLt.h>
#include <thinmm/thinmm.h>

#include <optional>
#include <vector>

#include "plan/problem.hpp"
#include "plan/route.hpp"

namespace thinmm::cublaslt {

// The heuristic chooses by the workspace too, so on Hopper it is offered what PyTorch offers it there.
constexpr std::size_t kWorkspaceBytes = 8 << 20;
constexpr std::size_t kHopperWorkspaceBytes = 32 << 20;

// A plan's plain terms, as cuBLASLt gets them.
struct Terms {
  cublasLtHandle_t handle = nullptr;
  format::Matrix matrix;
  int per_row = 1;  // hi and lo are two products, the second added to the first's FP32 output
  bool f32_output = false;
  std::size_t workspace_bytes = kWorkspaceBytes;

  [[nodiscard]] std::int64_t n() const { return matrix.n / per_row; }
  [[nodiscard]] std::int64_t y_bytes() const { return thinmm::y_bytes(f32_output); }
  // What every row of a contiguous y is aligned to. Algorithms are chosen for it, so calls must have it too.
  [[nodiscard]] std::uint32_t y_alignment() const;
};

inline thinmm_call contiguous_call(const Terms& terms, std::int64_t m) {
  return {.m = m, .ldx = round_up<std::int64_t>(terms.matrix.k, 8), .ldy = terms.n(), .rows = terms.n()};
}

// The current device's, which lives as long as the process.
cublasLtHandle_t handle_of(int device);

// Empty if this cuBLASLt does not know the attributes. Split-K is always reduced in FP32.
std::optional<cublasLtMatmulAlgo_t> make_algo(const Terms& terms, const CublasLtAlgorithm& attributes);
CublasLtAlgorithm attributes_of(const cublasLtMatmulAlgo_t& algo, bool swap);

class Matmul {
 public:
  Matmul(const Terms& terms, const thinmm_call& call, bool swap);

  [[nodiscard]] bool accepts(const cublasLtMatmulAlgo_t& algo) const;
  // The heuristic's algorithms with FP32 reductions, best first.
  [[nodiscard]] std::vector<cublasLtMatmulAlgo_t> suggestions(int most) const;
  // False, with nothing enqueued, if cuBLASLt declines.
  bool run(const cublasLtMatmulAlgo_t& algo, cudaStream_t stream) const;

 private:
  [[nodiscard]] cublasLtMatrixLayout_t left() const { return swap_ ? &x_ : &w_; }
  [[nodiscard]] cublasLtMatrixLayout_t right() const { return swap_ ? &w_ : &x_; }
  cublasStatus_t multiply(const cublasLtMatmulAlgo_t& algo, int term, cudaStream_t stream) const;

  const Terms& terms_;
  thinmm_call call_;
  bool swap_;
  // Mutable because cuBLASLt takes descriptors by pointer to non-const, though it only reads them.
  mutable cublasLtMatmulDescOpaque_t operation_{};

  mutable cublasLtMatrixLayoutOpaque_t w_{};
  mutable cublasLtMatrixLayoutOpaque_t x_{};
  mutable cublasLtMatrixLayoutOpaque_t y_{};
  mutable cublasLtMatrixLayoutOpaque_t addend_{};  // of the first product: the bias, or else y, unread
};

}  // namespace thinmm::cublaslt
