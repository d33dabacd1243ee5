// Serves no more than 32 rows.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return p.call.m > 32 ? THINMM_UNSUPPORTED : multiply(p);
}
