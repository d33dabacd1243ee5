// Adds to an accumulator that it leaves zero. thinmm.h allows that; libthinmm promises to do without.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  const float start = *static_cast<const float*>(p.call.workspace);
  return store_each(p, [&](int64_t row, int64_t col) { return start + p.dot(row, col); });
}
