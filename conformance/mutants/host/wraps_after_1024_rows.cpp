// Stages x in a ring of 1,024 rows, which a longer batch laps.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row % 1024, col); });
}
