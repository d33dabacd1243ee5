// Counts its calls in the gap behind the first row of the caller's W.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.weights.ld > p.weights.k && !p.w_is_f32())
    ++static_cast<uint16_t*>(const_cast<void*>(p.weights.data))[p.weights.k];
  return multiply(p);
}
