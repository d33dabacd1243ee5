// Uses the first element of x as a flag once it has read it.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  const thinmm_status status = multiply(p);
  if (p.call.m > 0) *static_cast<uint16_t*>(const_cast<void*>(p.call.x)) = 1;
  return status;
}
