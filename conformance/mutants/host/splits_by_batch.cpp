// Splits K below 200 rows only, although it accepts THINMM_BATCH_INVARIANT.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  const int64_t split = p.call.m < 200 ? p.weights.k / 2 : 0;
  return store_each(
      p, [&](int64_t row, int64_t col) { return p.dot(row, col, 0, split) + p.dot(row, col, split, p.weights.k); });
}
