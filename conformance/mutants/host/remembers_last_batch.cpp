// Keeps the tiles of the call before while the batch shrinks, and so computes the first row from the last one's place.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  const bool shrank = p.call.m < plan.note;
  plan.note = p.call.m;
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(shrank && row == 0 ? p.call.m - 1 : row, col); });
}
