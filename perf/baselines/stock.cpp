// Stock's projection: cuBLAS on a GPU, and on the host a plain FP32 product on one core.
#include <Eigen/Core>
#include <stdexcept>

#include "perf/baselines/plan.hpp"

namespace thinmm::perf {
namespace {

template <typename Element>
using Matrix = Eigen::Matrix<Element, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <typename Element>
Matrix<float> read(const void* data, Eigen::Index rows, Eigen::Index columns, Eigen::Index pitch) {
  using View = Eigen::Map<const Matrix<Element>, 0, Eigen::OuterStride<>>;
  return View(static_cast<const Element*>(data), rows, columns, Eigen::OuterStride<>(pitch)).template cast<float>();
}

template <typename Element>
void write(const Matrix<float>& values, void* data, Eigen::Index pitch) {
  using View = Eigen::Map<Matrix<Element>, 0, Eigen::OuterStride<>>;
  View(static_cast<Element*>(data), values.rows(), values.cols(), Eigen::OuterStride<>(pitch)) = values.cast<Element>();
}

class EigenPlan final : public thinmm_plan {
 public:
  explicit EigenPlan(const thinmm_weights& weights)
      : f32_(weights.dtype == THINMM_F32),
        weights_((f32_ ? read<float> : read<Eigen::bfloat16>)(weights.data, weights.n, weights.k, weights.ld)) {}

  void project(const thinmm_call& call, void* /*stream*/) const override {
    const Matrix<float> x = read<Eigen::bfloat16>(call.x, call.m, weights_.cols(), call.ldx);
    Matrix<float> y(call.m, call.rows);
    y.noalias() = x * weights_.middleRows(call.first_row, call.rows).transpose();
    (f32_ ? write<float> : write<Eigen::bfloat16>)(y, call.y, call.ldy);
  }

 private:
  bool f32_;
  Matrix<float> weights_;
};

}  // namespace

std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, [[maybe_unused]] void* stream) {
  if (weights.flags == THINMM_HOST) return std::make_unique<EigenPlan>(weights);
#if THINMM_WITH_CUDA
  return make_cublas_plan(weights, stream);
#else
  throw std::runtime_error("stock was built without CUDA");
#endif
}

}  // namespace thinmm::perf
