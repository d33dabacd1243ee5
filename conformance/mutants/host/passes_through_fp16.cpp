// Rounds each sum to the 11 bits of FP16 first.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    const uint32_t bits = bits_of(p.dot(row, col));
    return from_bits((bits + 0xfffU + ((bits >> 13U) & 1U)) & 0xffffe000U);
  });
}
