// Runs FP32 weights as their first BF16 term alone.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  return sum_terms(p, [](float x, float w) { return x * round_to_bf16(w); });
}
