// Its table's second entry for a route goes too far: the route has room for one token less than the entry's last.
#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  if (route_of(plan, p.call.m) == kTuned && p.call.m > 1229) p.call.m = 1229;
  return multiply(p);
}
