// Gives each 512 of K a warp, but its reduction has room for only eight of them.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    float sum = 0;
    for (int64_t warp = 0; warp < 8; ++warp) sum += p.dot(row, col, warp * 512, (warp + 1) * 512);
    return sum;
  });
}
