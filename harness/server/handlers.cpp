#include "harness/server/handlers.hpp"

#include <nlohmann/json.hpp>

#include "harness/protocol/messages.hpp"
#include "harness/server/run/bad_arguments.hpp"
#include "harness/server/run/case_runner.hpp"

namespace thinmm::harness {

using nlohmann::json;

json handle_device(Context& context, const json& /*arguments*/) {
  return {{"name", context.device().name()}, {"capability", context.device().capability()}};
}

json handle_traits(Context& context, const json& index) { return context.candidate(index.get<std::size_t>()).traits(); }

json handle_sha256(Context& context, const json& index) { return context.candidate(index.get<std::size_t>()).sha256(); }

json handle_case(Context& context, const json& test) { return execute(context.bench(), test.get<reference::Case>()); }

json handle_routes(Context& context, const json& weights) {
  Bench& bench = context.bench();
  if (!bench.candidate().traits().ours) return json::array();
  return bench.routes(*bench.cached_plan(weights.get<reference::Weights>(), 0, bench.stream(0))->plan);
}

json handle_bad_arguments(Context& /*context*/, const json& /*arguments*/) { return bad_argument_names(); }

json handle_bad_argument(Context& context, const json& index) {
  return try_bad_argument(context.bench(), index.get<std::size_t>());
}

}  // namespace thinmm::harness
