// experts.h for stock. It serves what the perf stage times: aligned weights that stay where they are, and no flag but
// THINMM_HOST.
#include "perf/baselines/experts.hpp"

#include <algorithm>
#include <array>

#include "perf/baselines/status.hpp"

struct thinmm_experts {
  thinmm_experts_weights layer;
};

namespace thinmm::perf {
namespace {

// Where each part of the workspace ends.
std::array<std::size_t, 4> workspace_ends(const thinmm_experts_weights& layer, std::int64_t slots) {
  std::int64_t end = 0;
  const auto after = [&end](std::int64_t bytes) { return static_cast<std::size_t>(end += (bytes + 255) / 256 * 256); };
  return {after(8 * layer.experts), after(4 * slots), after(4 * slots * std::max(2 * layer.inner, layer.hidden)),
          after(2 * slots * layer.inner)};
}

StagedExperts stage(const thinmm_experts_weights& layer, const thinmm_experts_call& call) {
  const auto ends = workspace_ends(layer, call.m * call.top_k);
  auto* const start = static_cast<std::byte*>(call.workspace);
  return {layer,
          call,
          reinterpret_cast<std::int32_t*>(start),
          reinterpret_cast<std::int32_t*>(start + ends[0]),
          reinterpret_cast<float*>(start + ends[1]),
          reinterpret_cast<std::uint16_t*>(start + ends[2])};
}

void multiply_on_host(const StagedExperts& staged, const GroupedProduct& product) {
  for (std::int64_t i = 0; i < staged.slots() * product.rows; ++i) {
    const std::int64_t slot = i / product.rows;
    if (!staged.is_routed(slot)) continue;
    const std::uint16_t* const x = product.input + (slot / product.slots_in_row * product.pitch);
    const std::uint16_t* const w =
        product.weights + (((staged.call.ids[slot] * product.rows) + (i % product.rows)) * product.cols);
    float sum = 0;
    for (std::int64_t k = 0; k < product.cols; ++k) sum += reference::from_bf16(x[k]) * reference::from_bf16(w[k]);
    staged.sums[i] = sum;
  }
}

void run_on_host(const StagedExperts& staged) {
  multiply_on_host(staged, gate_up_of(staged));
  for (std::int64_t i = 0; i < staged.slots() * staged.layer.inner; ++i) apply_gate(staged, i);
  multiply_on_host(staged, down_of(staged));
  for (std::int64_t i = 0; i < staged.call.m * staged.layer.hidden; ++i) add_slots(staged, i);
}

}  // namespace
}  // namespace thinmm::perf

thinmm_status thinmm_experts_prepare(const thinmm_experts_weights* weights, const thinmm_allocator* /*allocator*/,
                                     void* /*stream*/, thinmm_experts** plan) {
  using thinmm::perf::refuse;
  if (weights->flags != THINMM_HOST && (weights->flags != 0 || THINMM_WITH_CUDA == 0))
    return refuse(THINMM_UNSUPPORTED, "no flag but THINMM_HOST");
  if (reinterpret_cast<std::uintptr_t>(weights->gate_up) % 16 != 0 ||
      reinterpret_cast<std::uintptr_t>(weights->down) % 16 != 0)
    return refuse(THINMM_UNSUPPORTED, "the weights must be 16-byte aligned");
  return thinmm::perf::guarded([&] { *plan = new thinmm_experts{*weights}; });
}

size_t thinmm_experts_workspace_bytes(const thinmm_experts* plan, int64_t m, int64_t top_k) {
  return thinmm::perf::workspace_ends(plan->layer, m * top_k).back();
}

thinmm_status thinmm_experts_run(const thinmm_experts* plan, const thinmm_experts_call* call,
                                 [[maybe_unused]] void* stream) {
  if (call->m == 0) return THINMM_OK;
  if (call->workspace_bytes < thinmm_experts_workspace_bytes(plan, call->m, call->top_k))
    return thinmm::perf::refuse(THINMM_INVALID_ARGUMENT, "workspace is too small");
  const thinmm::perf::StagedExperts staged = thinmm::perf::stage(plan->layer, *call);
#if THINMM_WITH_CUDA
  if (plan->layer.flags != THINMM_HOST) return thinmm::perf::guarded([&] { run_grouped_experts(staged, stream); });
#endif
  thinmm::perf::run_on_host(staged);
  return THINMM_OK;
}

void thinmm_experts_release(thinmm_experts* plan) { delete plan; }
