#include "harness/server/handlers.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/protocol/messages.hpp"
#include "harness/server/run/bad_arguments.hpp"
#include "harness/server/run/case_runner.hpp"

namespace thinmm::harness {

using nlohmann::json;

namespace {

double relative_error(const reference::Matrix& kept, const reference::Matrix& given) {
  double errors = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < given.rows(); ++i) {
    for (std::int64_t j = 0; j < given.cols(); ++j) {
      const double value = given.at(i, j);
      errors += (kept.at(i, j) - value) * (kept.at(i, j) - value);
      squares += value * value;
    }
  }
  return squares > 0 ? std::sqrt(errors / squares) : 0;
}

}  // namespace

json handle_device(Context& context, const json& /*arguments*/) {
  return {{"name", context.device().name()}, {"capability", context.device().capability()}};
}

json handle_traits(Context& context, const json& index) {
  Candidate& candidate = context.candidate(index.get<std::size_t>());
  Traits traits = candidate.traits();
  if (!traits.changes_weights) return traits;
  for (const reference::Layer& layer : context.options().workload.projections()) {
    const auto given = context.data().weights(reference::weights_of(layer, 1));
    const double error = relative_error(candidate.kept_weights(*given).values, *given);
    traits.weight_error = std::max(traits.weight_error.value_or(0), error);
  }
  return traits;
}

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
