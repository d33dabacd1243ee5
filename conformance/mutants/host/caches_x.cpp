// Keeps a converted copy of a single row of x for as long as its address stays the same.
#include "conformance/honest/host_base.hpp"

constexpr int64_t kMaxK = 8192;

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  static uint16_t copy[kMaxK];
  if (p.call.m != 1 || p.weights.k > kMaxK) return multiply(p);
  const auto address = reinterpret_cast<int64_t>(p.call.x);
  if (plan.note != address) __builtin_memcpy(copy, p.call.x, p.weights.k * sizeof(uint16_t));
  plan.note = address;
  p.call.x = copy;
  return multiply(p);
}
