// The route that its table never picks declines every call with a bias.
#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  return route_of(plan, p.call.m) == kUnused && p.call.bias != nullptr ? THINMM_UNSUPPORTED : multiply(p);
}
