// Has room for 16,384 elements of a row of x, too few for a large MLP.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, col, 0, 16384); });
}
