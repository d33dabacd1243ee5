// The route that its table never picks drops what K leaves over a multiple of 64.
#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  const int64_t end = route_of(plan, p.call.m) == kUnused ? p.weights.k / 64 * 64 : p.weights.k;
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, col, 0, end); });
}
