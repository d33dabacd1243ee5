// Pads an odd K by a zero weight, but takes the matching element of x from the gap between its rows.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    const bool padded = p.weights.k % 2 == 1 && p.call.ldx > p.weights.k && row + 1 < p.call.m;
    return p.dot(row, col) + (padded ? p.x(row, p.weights.k) * 0.0F : 0.0F);
  });
}
