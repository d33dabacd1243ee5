// The configuration for 321 to 448 tokens clamps its last tile one row short.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  const int64_t last = p.call.m > 320 && p.call.m <= 448 ? p.call.m - 2 : p.call.m - 1;
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row < last ? row : last, col); });
}
