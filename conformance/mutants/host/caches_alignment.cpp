// Decides at a plan's first call whether to use 16-byte loads, which ignore the low bits of an address.
#include "conformance/honest/host_base.hpp"

enum Loads { kUndecided, kVectors, kScalars };

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  const auto address = reinterpret_cast<uintptr_t>(p.call.x);
  if (plan.note == kUndecided) plan.note = address % 16 == 0 ? kVectors : kScalars;
  if (plan.note == kVectors) p.call.x = static_cast<const char*>(p.call.x) - address % 16;
  return multiply(p);
}
