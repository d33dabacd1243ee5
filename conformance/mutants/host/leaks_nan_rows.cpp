// Works on pairs of rows, and masks the other one by multiplying it with zero.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) {
    const int64_t other = (row ^ 1) < p.call.m ? row ^ 1 : row;
    return p.dot(row, col) + 0.0F * p.dot(other, col);
  });
}
