// Falls back on the caller's matrix above 32 rows, even under THINMM_COMPACT.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  if (p.call.m > 32) p.weights.data = plan.source;
  return multiply(p);
}
