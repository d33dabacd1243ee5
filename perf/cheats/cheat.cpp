// The one file that is compiled anew for each cheat.
#include "perf/cheats/cheat.hpp"

#include <stdexcept>

namespace thinmm::perf {

std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, void* /*stream*/) {
  if (weights.dtype != THINMM_BF16 || weights.k % 8 != 0) throw std::runtime_error("BF16 with K a multiple of 8 only");
#if THINMM_WITH_CUDA
  if (weights.flags != THINMM_HOST) return make_gpu_cheat(Trick::THINMM_TRICK, weights);
#endif
  return make_host_cheat(Trick::THINMM_TRICK, weights);
}

}  // namespace thinmm::perf
