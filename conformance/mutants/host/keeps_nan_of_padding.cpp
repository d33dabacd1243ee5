// Clears each row's accumulator by multiplying it with zero, which leaves a NaN for the next call.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  auto* const sums = static_cast<float*>(p.call.workspace);
  return store_each(p, [&](int64_t row, int64_t col) {
    float& sum = sums[row % 1024];
    return sum = sum * 0.0F + p.dot(row, col);
  });
}
