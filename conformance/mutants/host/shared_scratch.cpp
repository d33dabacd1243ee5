// Passes its sums through one buffer that all threads share.
#include <unistd.h>

#include "conformance/honest/host_base.hpp"

constexpr int64_t kTile = 4096;

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  static volatile float scratch[kTile];
  for (int64_t first = 0; first < p.call.m * p.call.rows; first += kTile) {
    const int64_t end = first + kTile < p.call.m * p.call.rows ? first + kTile : p.call.m * p.call.rows;
    for (int64_t i = first; i < end; ++i) scratch[i - first] = p.dot(i / p.call.rows, i % p.call.rows);
    usleep(1);  // lets another thread in, even on one core
    for (int64_t i = first; i < end; ++i) p.store(i / p.call.rows, i % p.call.rows, scratch[i - first]);
  }
  return THINMM_OK;
}
