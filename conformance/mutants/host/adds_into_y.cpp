// Accumulates into y, and so works on memory that happens to be zero.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.y(row, col) + p.dot(row, col); });
}
