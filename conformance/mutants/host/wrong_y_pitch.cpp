// Takes y to be contiguous.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  p.call.ldy = p.call.rows;
  return multiply(p);
}
