// The functions of experts.h: each validates, and calls the plan.
#include "api/experts_plan.hpp"
#include "api/guarded.hpp"
#include "api/regions.hpp"
#include "api/validate.hpp"

namespace thinmm::api {
namespace {

constexpr std::int64_t kChunkValues = 8;  // the kernels move x and y in chunks of 16 bytes
constexpr std::int64_t kPitchLimit = std::int64_t{1} << 30;

void check_range(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    refuse("The value ", name, " = ", value, " must be from ", least, " to ", most, ".");
}

void check_extent(const char* name, std::int64_t value) {
  check_range(name, value, 1, THINMM_MAX_EXPERT_EXTENT);
  if (value % kChunkValues != 0) unsupported("The experts' size ", name, " = ", value, " is no multiple of 8.");
}

void check_experts(const thinmm_experts_weights& weights) {
  if (const std::uint32_t other = weights.flags & ~(THINMM_HOST | THINMM_COMPACT | THINMM_BATCH_INVARIANT);
      other != 0) {
    refuse("The field flags has a flag that experts do not take: 0x", std::hex, other, ".");
  }
  check_range("activation", weights.activation, THINMM_SILU, THINMM_GELU_TANH);
  check_range("experts", weights.experts, 1, THINMM_MAX_EXPERTS);
  check_extent("hidden", weights.hidden);
  check_extent("inner", weights.inner);
  for (const auto& [name, data] : {std::pair{"gate_up", weights.gate_up}, {"down", weights.down}}) {
    if (data != nullptr) region_of({name, data, 1, 1, "", 1, 2});
  }
}

void check_size(std::int64_t m, std::int64_t top_k) {
  check_range("m", m, 0, kMaxBytes);
  check_range("top_k", top_k, 1, THINMM_MAX_TOP_K);
}

Region chunked_region(const Operand& operand) {
  const Region region = region_of(operand);
  if (region.start % (2 * kChunkValues) != 0 || operand.ld % kChunkValues != 0 || operand.ld >= kPitchLimit) {
    unsupported("Experts need ", operand.name, " 16-byte aligned, and ", operand.ld_name, " = ", operand.ld,
                " a multiple of 8 below 2^30.");
  }
  return region;
}

void check_experts_memory(const thinmm_experts& plan, const thinmm_experts_call& call) {
  const std::int64_t hidden = plan.weights().layer().hidden;
  const Region x = chunked_region({"x", call.x, call.m, hidden, "ldx", call.ldx, 2});
  const Region y = chunked_region({"y", call.y, call.m, hidden, "ldy", call.ldy, 2});
  const Region ids = region_of({"ids", call.ids, call.m, call.top_k, "top_k", call.top_k, 4});
  const Region weights = region_of({"weights", call.weights, call.m, call.top_k, "top_k", call.top_k, 4});
  const auto check_inputs = [&](const Region& written, const char* name) {
    check_apart(written, name, x, "x");
    check_apart(written, name, ids, "ids");
    check_apart(written, name, weights, "weights");
  };
  check_inputs(y, "y");
  if (const std::size_t needed = plan.workspace_bytes(call.m, call.top_k); needed != 0) {
    const Region workspace = workspace_region(call.workspace, call.workspace_bytes, needed);
    check_apart(y, "y", workspace, "the workspace");
    check_inputs(workspace, "the workspace");
  }
}

format::ExpertMatrix checked_matrix(const thinmm_experts& plan, std::int64_t expert, std::int32_t matrix,
                                    const char* name, const void* data, std::int64_t ld) {
  const format::PackedExperts& layer = plan.weights().layer();
  check_range("expert", expert, 0, layer.experts - 1);
  check_range("matrix", matrix, THINMM_GATE, THINMM_DOWN);
  const auto which = static_cast<format::ExpertMatrix>(matrix);
  region_of({name, data, layer.rows(which), layer.columns(which), "ld", ld, 2});
  return which;
}

}  // namespace
}  // namespace thinmm::api

using namespace thinmm::api;  // NOLINT(google-build-using-namespace): exported functions must be global

extern "C" {

thinmm_status thinmm_experts_prepare(const thinmm_experts_weights* weights, const thinmm_allocator* allocator,
                                     void* stream, thinmm_experts** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    check_experts(input_struct(weights, "weights"));
    if (allocator != nullptr) check_allocator(input_struct(allocator, "allocator"));
    *plan = ((weights->flags & THINMM_HOST) != 0 ? thinmm::make_host_experts(*weights, allocator)
                                                 : thinmm::make_device_experts(*weights, allocator, stream))
                .release();
  });
}

size_t thinmm_experts_workspace_bytes(const thinmm_experts* plan, int64_t m, int64_t top_k) {
  size_t bytes = 0;
  guarded([&] {
    check_size(m, top_k);
    if (m > 0) bytes = required(plan, "plan").workspace_bytes(m, top_k);
  });
  return bytes;
}

thinmm_status thinmm_experts_run(const thinmm_experts* plan, const thinmm_experts_call* call, void* stream) {
  return guarded([&] {
    required(plan, "plan");
    input_struct(call, "call");
    check_size(call->m, call->top_k);
    if (call->m == 0) return;
    check_experts_memory(*plan, *call);
    plan->run(*call, stream);
  });
}

void thinmm_experts_release(thinmm_experts* plan) { const std::unique_ptr<thinmm_experts> released(plan); }

thinmm_status thinmm_experts_get_facts(const thinmm_experts* plan, thinmm_plan_facts* facts) {
  return guarded([&] { write_struct(facts, required(plan, "plan").weights().facts(), "facts"); });
}

const char* thinmm_experts_route(const thinmm_experts* plan, int64_t m, int64_t top_k) {
  const char* name = nullptr;
  guarded([&] {
    required(plan, "plan");
    check_size(m, top_k);
    name = m == 0 ? "none" : plan->route(m, top_k);
  });
  return name;
}

thinmm_status thinmm_experts_unpack(const thinmm_experts* plan, int64_t expert, int32_t matrix, void* out, int64_t ld,
                                    void* stream) {
  return guarded([&] {
    const auto which = checked_matrix(required(plan, "plan"), expert, matrix, "out", out, ld);
    plan->unpack(expert, which, out, ld, stream);
  });
}

thinmm_status thinmm_experts_update(thinmm_experts* plan, int64_t expert, int32_t matrix, const void* data, int64_t ld,
                                    void* stream) {
  return guarded([&] {
    const auto which = checked_matrix(required(plan, "plan"), expert, matrix, "data", data, ld);
    plan->update(expert, which, data, ld, stream);
  });
}

}  // extern "C"
