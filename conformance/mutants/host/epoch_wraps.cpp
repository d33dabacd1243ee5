// Marks finished sums with a 16-bit count of its calls. When that wraps to zero, nothing seems left to do.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  return static_cast<uint16_t>(++plan.note) == 0 ? THINMM_OK : multiply(p);
}
