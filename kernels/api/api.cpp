// The exported functions: each validates, calls the plan, and lets no exception out.
#include <thinmm/ext.h>

#include "api/guarded.hpp"
#include "api/validate.hpp"

namespace {

using thinmm::api::copy_text;
using thinmm::api::guarded;
using thinmm::api::input_struct;
using thinmm::api::required;

thinmm_status search(thinmm_plan* plan, thinmm::Search what, int64_t m, int64_t rows) {
  return guarded([&] {
    thinmm::api::check_call_shape(required(plan, "plan"), {.m = m, .rows = rows});
    if (m == 0) thinmm::refuse("The size m must be at least 1 for a search.");
    plan->search(what, m, rows);
  });
}

}  // namespace

extern "C" {

thinmm_status thinmm_prepare(const thinmm_weights* weights, void* stream, thinmm_plan** plan) {
  return thinmm_prepare_with(weights, nullptr, stream, plan);
}

thinmm_status thinmm_prepare_with(const thinmm_weights* weights, const thinmm_allocator* allocator, void* stream,
                                  thinmm_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    thinmm::api::check_weights(input_struct(weights, "weights"));
    if (allocator != nullptr) thinmm::api::check_allocator(input_struct(allocator, "allocator"));
    *plan = ((weights->flags & THINMM_HOST) != 0 ? thinmm::make_host_plan(*weights, allocator)
                                                 : thinmm::make_device_plan(*weights, allocator, stream))
                .release();
  });
}

size_t thinmm_workspace_bytes(const thinmm_plan* plan) { return plan != nullptr ? plan->workspace_bytes() : 0; }

thinmm_status thinmm_project(const thinmm_plan* plan, const thinmm_call* call, void* stream) {
  return guarded([&] {
    thinmm::api::check_call_shape(required(plan, "plan"), input_struct(call, "call"));
    if (call->m == 0) return;
    thinmm::api::check_call_memory(*plan, *call);
    plan->project(*call, stream);
  });
}

void thinmm_release(thinmm_plan* plan) { const std::unique_ptr<thinmm_plan> released(plan); }

const char* thinmm_last_error(void) { return thinmm::api::last_error; }

const char* thinmm_version(void) { return THINMM_VERSION; }

thinmm_status thinmm_get_facts(const thinmm_plan* plan, thinmm_plan_facts* facts) {
  return guarded([&] { thinmm::api::write_struct(facts, required(plan, "plan").weights().facts(), "facts"); });
}

thinmm_status thinmm_unpack(const thinmm_plan* plan, void* out, int64_t ld, void* stream) {
  return guarded([&] {
    thinmm::api::check_matrix(required(plan, "plan"), out, ld, "out");
    plan->unpack(out, ld, stream);
  });
}

thinmm_status thinmm_update(thinmm_plan* plan, const void* data, int64_t ld, void* stream) {
  return guarded([&] {
    thinmm::api::check_matrix(required(plan, "plan"), data, ld, "data");
    plan->update(data, ld, stream);
  });
}

size_t thinmm_route_count(const thinmm_plan* plan) {
  size_t count = 0;
  guarded([&] { count = required(plan, "plan").routes().size(); });
  return count;
}

const char* thinmm_route_name(const thinmm_plan* plan, size_t index) {
  return index < thinmm_route_count(plan) ? plan->routes()[index].c_str() : nullptr;
}

thinmm_status thinmm_force_route(thinmm_plan* plan, const char* name) {
  return guarded([&] { required(plan, "plan").force_route(name); });
}

thinmm_status thinmm_search_kernels(thinmm_plan* plan, int64_t m, int64_t rows) {
  return search(plan, thinmm::Search::kKernels, m, rows);
}

thinmm_status thinmm_search_library(thinmm_plan* plan, int64_t m, int64_t rows) {
  return search(plan, thinmm::Search::kCublasLt, m, rows);
}

thinmm_status thinmm_search_variants(thinmm_plan* plan, const char* name, size_t group) {
  return guarded([&] { required(plan, "plan").search_variants(&required(name, "name"), group); });
}

thinmm_status thinmm_explain_route(const thinmm_plan* plan, const thinmm_call* call, thinmm_route_choice* choice) {
  return guarded([&] {
    thinmm::api::check_call_shape(required(plan, "plan"), input_struct(call, "call"));
    const thinmm::Explanation explanation =
        call->m == 0 ? thinmm::Explanation{"none", "there are no tokens"} : plan->explain(*call);
    thinmm_route_choice answer{};
    copy_text(answer.name, explanation.route.c_str());
    copy_text(answer.reason, explanation.reason.c_str());
    thinmm::api::write_struct(choice, answer, "choice");
  });
}

thinmm_status thinmm_load_table(const char* path) {
  return guarded([&] { thinmm::load_device_table(path); });
}

}  // extern "C"
