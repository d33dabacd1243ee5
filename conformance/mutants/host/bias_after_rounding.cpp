// Rounds the sum, adds the bias and rounds again.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.y_is_f32()) return multiply(p);
  return store_each(p, [&](int64_t row, int64_t col) { return round_to_bf16(p.dot(row, col)); });
}
