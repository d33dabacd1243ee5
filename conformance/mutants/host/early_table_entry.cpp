// Its table's first entry for a route starts too early: with fewer than 1,112 tokens the route leaves out the last.
#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  if (route_of(plan, p.call.m) == kTuned && p.call.m < 1112) --p.call.m;
  return multiply(p);
}
