#include "harness/protocol/messages.hpp"

#include "harness/protocol/channel.hpp"
#include "harness/protocol/verdict.hpp"
#include "support/json_fields.hpp"

// Both ends are one build, so these keys are no stored format.
namespace thinmm::reference {

THINMM_JSON(Slice, rows, up_to_m)
THINMM_JSON(TensorSource, file, tensor, offset)
THINMM_JSON(Experts, count, inner, top_k, activation, probe)
THINMM_JSON(Layer, name, n, k, dtype, count, slice, sources, experts, routing)
THINMM_JSON(Workload, name, loads, depth, layers)
THINMM_JSON(Errors, whole, row, probe, element)

}  // namespace thinmm::reference

namespace thinmm::harness {

THINMM_JSON(WorkerOptions, device, candidates, workload)
THINMM_JSON(Traits, ours, workload_only, owns_output, needs_warm_up, no_flags, no_bias, has_projection, has_experts,
            no_empty_slots, no_stray_ids, batch_invariant, changes_weights, weight_error)
THINMM_JSON(CallRecord, plan, m, repeats, route, errors, bits)
THINMM_JSON(Verdict, outcome, kind, message, step, map, calls)

bool send_json(int socket, const nlohmann::json& message) {
  return send_message(socket, message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace thinmm::harness
