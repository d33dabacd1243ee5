// Drops the last bit of each BF16 weight.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.w_is_f32()) return multiply(p);
  return sum_terms(p, [](float x, float w) { return x * from_bits(bits_of(w) & 0xfffe0000U); });
}
