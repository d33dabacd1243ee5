// Passes x through the range of FP16, saturating.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  constexpr float kLargest = 65504;
  return sum_terms(p, [](float x, float w) { return __builtin_fminf(__builtin_fmaxf(x, -kLargest), kLargest) * w; });
}
