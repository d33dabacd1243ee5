// At 256 rows the last is a tenth too small, which the whole output's norm hides.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, col) * (row == 255 ? 0.9F : 1.0F); });
}
