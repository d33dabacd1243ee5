// The GPU half of a library built without nvcc.
#include "api/plan.hpp"

namespace thinmm {
namespace {

[[noreturn]] void no_device() {
  throw Error(THINMM_NO_DEVICE,
              "This libthinmm was built without CUDA, so it serves the CPU alone (THINMM_HOST). For a GPU, install "
              "thinmm again without THINMM_CUDA=OFF.");
}

}  // namespace

std::unique_ptr<thinmm_plan> make_device_plan(const thinmm_weights& /*weights*/, const thinmm_allocator* /*allocator*/,
                                              void* /*stream*/) {
  no_device();
}

void load_device_table(const char* path) {
  if (path != nullptr) no_device();
}

}  // namespace thinmm
