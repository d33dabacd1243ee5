// Flushes subnormals in x to zero.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return sum_terms(p, [](float x, float w) { return (bits_of(x) & 0x7f800000U) == 0 ? 0.0F : x * w; });
}
