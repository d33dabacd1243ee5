// The requests behind run_case.hpp.
#include <nlohmann/json.hpp>

#include "conformance/run/bad_arguments.hpp"
#include "conformance/run/case_runner.hpp"
#include "conformance/worker/serve.hpp"

namespace thinmm::conformance {
namespace {

using nlohmann::json;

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

const HandlerRegistration kCase("case", handle_case);
const HandlerRegistration kRoutes("routes", handle_routes);
const HandlerRegistration kBadArguments("bad-arguments", handle_bad_arguments);
const HandlerRegistration kBadArgument("bad-argument", handle_bad_argument);

}  // namespace
}  // namespace thinmm::conformance
