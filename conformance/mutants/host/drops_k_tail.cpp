// Splits K four ways in steps of 8, and drops what is left over.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, col, 0, p.weights.k / 32 * 32); });
}
