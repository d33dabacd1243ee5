#include <stdexcept>

#include "perf/baselines/plan.hpp"

namespace thinmm::perf {

std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, [[maybe_unused]] void* stream) {
  if (weights.flags == THINMM_HOST) return make_eigen_plan(weights);
#if THINMM_WITH_CUDA
  return make_cublas_plan(weights, stream);
#else
  throw std::runtime_error("stock was built without CUDA");
#endif
}

}  // namespace thinmm::perf
