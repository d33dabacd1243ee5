// Enough of ext.h for a host mutant to be taken for libthinmm. Include it once.
#pragma once

#include <cstdio>
#include <cstring>

#include "conformance/honest/host_base.hpp"
#include "thinmm/ext.h"

// Its table gives kTuned to 1,111 to 1,130 tokens and again to 1,211 to 1,230, and kUnused to nothing.
enum Route : int64_t { kUnused, kUsual, kTuned, kRoutes };
constexpr const char* kRouteNames[kRoutes] = {"unused", "usual", "tuned"};

// The plan's note is the forced route plus one.
inline Route route_of(const thinmm_plan& plan, int64_t m) {
  if (plan.note != 0) return static_cast<Route>(plan.note - 1);
  return (m >= 1111 && m <= 1130) || (m >= 1211 && m <= 1230) ? kTuned : kUsual;
}

// NOLINTBEGIN(misc-definitions-in-headers): each mutant is a library of one source
size_t thinmm_route_count(const thinmm_plan* /*plan*/) { return kRoutes; }

const char* thinmm_route_name(const thinmm_plan* /*plan*/, size_t index) { return kRouteNames[index]; }

thinmm_status thinmm_force_route(thinmm_plan* plan, const char* name) {
  plan->note = 0;
  for (int64_t route = 0; name != nullptr && route < kRoutes; ++route) {
    if (std::strcmp(name, kRouteNames[route]) == 0) plan->note = route + 1;
  }
  return name == nullptr || plan->note != 0 ? THINMM_OK : THINMM_INVALID_ARGUMENT;
}

thinmm_status thinmm_explain_route(const thinmm_plan* plan, const thinmm_call* call, thinmm_route_choice* choice) {
  const char* const name = kRouteNames[route_of(*plan, call->m)];
  std::snprintf(choice->name, sizeof choice->name, "%s", name);
  std::snprintf(choice->reason, sizeof choice->reason, "the table says %s", name);
  return THINMM_OK;
}
// NOLINTEND(misc-definitions-in-headers)
