// Has a tile of 76 rows, and for M = 77 alone forgets the row that is left.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.call.m == 77) p.call.m = 76;
  return multiply(p);
}
