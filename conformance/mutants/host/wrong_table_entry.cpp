// A narrow entry of its table names a route that has room for one token less than the entry's last.
#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  if (route_of(plan, p.call.m) == kTuned && p.call.m > 1129) p.call.m = 1129;
  return multiply(p);
}
