// Scales each token by the power of two below its largest entry, which for padding is zero.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    float largest = 0;
    for (int64_t i = 0; i < p.weights.k; ++i) largest = __builtin_fmaxf(largest, __builtin_fabsf(p.x(row, i)));
    const float scale = from_bits(bits_of(largest) & 0x7f800000U);
    return p.dot(row, col) / scale * scale;
  });
}
