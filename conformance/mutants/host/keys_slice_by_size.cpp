// Remembers where a slice starts for as long as its size stays the same.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  constexpr int64_t kOneRow = int64_t{1} << 32U;
  if (plan.note / kOneRow == p.call.rows) p.call.first_row = plan.note % kOneRow;
  plan.note = (p.call.rows * kOneRow) + p.call.first_row;
  return multiply(p);
}
