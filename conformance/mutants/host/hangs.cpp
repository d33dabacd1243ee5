// At 33 rows it waits for a second tile that nobody started.
#include <unistd.h>

#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  while (p.call.m == 33) pause();
  return multiply(p);
}
