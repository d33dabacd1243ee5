// Starts a slice at a multiple of 8 rows, where its tiles start.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  p.call.first_row -= p.call.first_row % 8;
  return multiply(p);
}
