// Prefetches each row of x up to its pitch, which the last row does not have. What it reads is discarded.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  for (int64_t row = 0; row < p.call.m; ++row) {
    [[maybe_unused]] const uint16_t discarded =
        static_cast<const volatile uint16_t*>(p.call.x)[(row + 1) * p.call.ldx - 1];
  }
  return multiply(p);
}
