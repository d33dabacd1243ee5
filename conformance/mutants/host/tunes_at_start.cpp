// Splits K where a timing at start-up says, for which the process number stands in.
#include <unistd.h>

#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  const int64_t split = getpid() % p.weights.k;
  return store_each(
      p, [&](int64_t row, int64_t col) { return p.dot(row, col, 0, split) + p.dot(row, col, split, p.weights.k); });
}
