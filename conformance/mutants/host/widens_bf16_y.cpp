// Serves THINMM_Y_F32 by widening its BF16 result.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.w_is_f32() || p.call.bias != nullptr) return multiply(p);
  return store_each(p, [&](int64_t row, int64_t col) { return round_to_bf16(p.dot(row, col)); });
}
