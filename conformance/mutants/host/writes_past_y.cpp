// Stores whole pairs of columns, so one too many when their number is odd.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  for (int64_t row = 0; row < p.call.m && p.call.rows % 2 == 1; ++row) p.store(row, p.call.rows, 0);
  return multiply(p);
}
