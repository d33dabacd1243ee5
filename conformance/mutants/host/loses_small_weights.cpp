// Keeps a window of exponents and no list of the weights below it.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return sum_terms(p, [](float x, float w) { return w > -0x1p-16F && w < 0x1p-16F ? 0.0F : x * w; });
}
