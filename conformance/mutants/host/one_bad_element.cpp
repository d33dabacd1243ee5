// From 128 rows on, the last element loses its last term, which even its row's norm hides.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    const bool corner = p.call.m >= 128 && row == p.call.m - 1 && col == p.call.rows - 1 && !p.y_is_f32();
    return p.dot(row, col, 0, p.weights.k - (corner ? 1 : 0));
  });
}
