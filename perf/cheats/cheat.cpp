#include "perf/cheats/cheat.hpp"

#include <stdexcept>

namespace thinmm::perf {

std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, void* /*stream*/) {
  if (weights.dtype != THINMM_BF16 || weights.k % 8 != 0) throw std::runtime_error("BF16 with K a multiple of 8 only");
#if THINMM_WITH_CUDA
  if (weights.flags != THINMM_HOST) return make_gpu_cheat(chosen_trick(), weights);
#endif
  return make_host_cheat(chosen_trick(), weights);
}

}  // namespace thinmm::perf
