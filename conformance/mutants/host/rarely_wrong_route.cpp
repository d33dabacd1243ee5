// One of its routes loses an element in one call of 50.
#include <atomic>

#include "conformance/mutants/routed.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  static std::atomic<int> calls;
  const bool unlucky = route_of(plan, p.call.m) == kUnused && ++calls % 50 == 0;
  return store_each(p, [&](int64_t row, int64_t col) { return unlucky && row + col == 0 ? 1e3F : p.dot(row, col); });
}
