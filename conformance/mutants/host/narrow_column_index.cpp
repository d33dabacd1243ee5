// Keeps the row of W in 16 bits, too few for a vocabulary.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, static_cast<uint16_t>(col)); });
}
