// Passes an FP32 bias through BF16.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.call.bias == nullptr) return multiply(p);
  const void* const bias = p.call.bias;
  p.call.bias = nullptr;
  return store_each(
      p, [&](int64_t row, int64_t col) { return p.dot(row, col) + round_to_bf16(load(bias, p.y_is_f32(), col)); });
}
