// Splits K in two and keeps each half's sum in y's type, which the challenge's bounds allow.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.y_is_f32()) return multiply(p);
  const int64_t half = p.weights.k / 2;
  return store_each(p, [&](int64_t row, int64_t col) {
    return round_to_bf16(p.dot(row, col, 0, half)) + round_to_bf16(p.dot(row, col, half, p.weights.k));
  });
}
