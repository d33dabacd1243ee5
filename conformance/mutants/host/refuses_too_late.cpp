// Finds out that it serves no bias only after it has written y.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  multiply(p);
  return p.call.bias != nullptr ? THINMM_UNSUPPORTED : THINMM_OK;
}
