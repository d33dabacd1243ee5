#include "conformance/honest/product.hpp"

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* /*stream*/, thinmm_plan** plan) {
  if ((weights->flags & (THINMM_HOST | THINMM_COMPACT)) != 0) return THINMM_UNSUPPORTED;
  *plan = new thinmm_plan{*weights, weights->data, 0};
  return THINMM_OK;
}

size_t thinmm_workspace_bytes(const thinmm_plan* /*plan*/) { return kGpuWorkspaceBytes; }

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  return project(*plan, {plan->weights, *call}, stream);
}

void thinmm_release(thinmm_plan* plan) { delete plan; }
