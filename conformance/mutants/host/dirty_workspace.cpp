// Accumulates in the workspace, and leaves it fit only for a next call that is no larger.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  auto* const sums = static_cast<float*>(p.call.workspace);
  const int64_t slots = p.call.m < 64 ? p.call.m : 64;
  sums[slots] = static_cast<float>(p.call.m);  // a count of finished rows, kept right behind the sums
  return store_each(p, [&](int64_t row, int64_t col) {
    float& sum = sums[row % slots];
    const float total = sum + p.dot(row, col);
    sum = 0;
    return total;
  });
}
