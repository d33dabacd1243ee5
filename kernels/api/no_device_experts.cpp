// For a library built without nvcc, or with only some routes of the projection.
#include "api/experts_plan.hpp"

namespace thinmm {

std::unique_ptr<thinmm_experts> make_device_experts(const thinmm_experts_weights& /*weights*/,
                                                    const thinmm_allocator* /*allocator*/, void* /*stream*/) {
  throw Error(THINMM_NO_DEVICE,
              "This libthinmm was built without the experts' GPU kernels, so it serves them on the CPU alone "
              "(THINMM_HOST). For a GPU, install thinmm again without THINMM_CUDA=OFF.");
}

}  // namespace thinmm
