// Rounds M = 0 up to one row.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.call.m == 0) p.call.m = 1;
  return multiply(p);
}
