// thinmm.h over make_plan(). It serves what the perf stage times: no bias, and no flag but THINMM_HOST.
#include <string>

#include "perf/baselines/plan.hpp"
#include "perf/baselines/status.hpp"

namespace {

using thinmm::perf::guarded;
using thinmm::perf::refuse;

thread_local std::string last_error;

}  // namespace

thinmm_status thinmm::perf::refuse(thinmm_status status, const char* sentence) {
  last_error = sentence;
  return status;
}

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* stream, thinmm_plan** plan) {
  if (weights->flags != 0 && weights->flags != THINMM_HOST)
    return refuse(THINMM_UNSUPPORTED, "no flag but THINMM_HOST");
  return guarded([&] { *plan = thinmm::perf::make_plan(*weights, stream).release(); });
}

size_t thinmm_workspace_bytes(const thinmm_plan* plan) { return plan->workspace_bytes(); }

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  if (call->m == 0) return THINMM_OK;
  if (call->bias != nullptr) return refuse(THINMM_UNSUPPORTED, "no bias");
  if (call->workspace_bytes < plan->workspace_bytes()) return refuse(THINMM_INVALID_ARGUMENT, "workspace is too small");
  return guarded([&] { plan->project(*call, stream); });
}

void thinmm_release(thinmm_plan* plan) { delete plan; }

const char* thinmm_last_error(void) { return last_error.c_str(); }
