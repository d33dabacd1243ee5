// Loses a column tile in one call of 500.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  const bool unlucky = ++plan.note % 500 == 0;
  return store_each(p, [&](int64_t row, int64_t col) { return unlucky && col / 8 == 2 ? 0.0F : p.dot(row, col); });
}
