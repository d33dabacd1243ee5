#include "conformance/honest/host_base.hpp"

#include <cstdlib>
#include <cstring>

thinmm_status multiply(const Product& p) {
  return store_each(p, [&](int64_t row, int64_t col) { return p.dot(row, col); });
}

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* /*stream*/, thinmm_plan** plan) {
  if ((weights->flags & THINMM_HOST) == 0) return THINMM_UNSUPPORTED;
  thinmm_weights kept = *weights;
  if ((kept.flags & THINMM_COMPACT) != 0) {
    const size_t bytes = ((kept.n - 1) * kept.ld + kept.k) * (kept.dtype == THINMM_F32 ? 4 : 2);
    void* const copy = std::malloc(bytes);
    if (copy == nullptr) return THINMM_OUT_OF_MEMORY;
    kept.data = std::memcpy(copy, kept.data, bytes);
  }
  *plan = new thinmm_plan{kept, weights->data, 0};
  return THINMM_OK;
}

size_t thinmm_workspace_bytes(const thinmm_plan* /*plan*/) { return kHostWorkspaceBytes; }

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  return project(*plan, {plan->weights, *call}, stream);
}

void thinmm_release(thinmm_plan* plan) {
  if (plan != nullptr && plan->weights.data != plan->source) std::free(const_cast<void*>(plan->weights.data));
  delete plan;
}
