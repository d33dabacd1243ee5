// Truncates to BF16 where it should round.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.y_is_f32()) return multiply(p);
  return store_each(p, [&](int64_t row, int64_t col) { return from_bits(bits_of(p.dot(row, col)) & 0xffff0000U); });
}
