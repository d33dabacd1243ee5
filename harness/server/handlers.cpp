#include "harness/server/handlers.hpp"

#include <algorithm>
#include <array>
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

json handle_weight_facts(Context& context, const json& arguments) {
  constexpr std::array kFormats{"plain", "packed", "hi-lo"};
  const auto weights = arguments.get<reference::Weights>();
  Bench& bench = context.bench();
  const auto prepared = bench.prepare(weights, bench.stream(0));
  const thinmm_plan_facts facts = facts_of(bench.candidate(), *prepared->plan).value();
  return {{"format", kFormats.at(facts.format)},
          {"reason", facts.reason},
          {"original_bytes", facts.original_bytes},
          {"stored_bytes", facts.packed_bytes == 0 ? facts.original_bytes : facts.packed_bytes},
          {"escapes", facts.escapes},
          {"spilled", facts.spilled},
          {"route", bench.route_of(*prepared->plan, operation_of(weights)->stage_call({.m = 1}))}};
}

// For contiguous calls [m, rows], the ranges [least m, most m, route, reason].
json handle_explain_routes(Context& context, const json& arguments) {
  const auto weights = arguments.at("weights").get<reference::Weights>();
  Bench& bench = context.bench();
  const auto prepared = bench.prepare(weights, bench.stream(0));
  const auto explain = [&](const reference::CallArguments& call) -> std::pair<std::string, std::string> {
    if (weights.experts) return {bench.route_of(*prepared->plan, call), "by the size of the call"};
    thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
    const auto explain_route = THINMM_SYMBOL(bench.candidate(), thinmm_explain_route);
    require_ok(bench.candidate(), explain_route(prepared->plan->handle(), &std::get<thinmm_call>(call), &choice),
               "thinmm_explain_route");
    return {choice.name, choice.reason};
  };
  json ranges = json::array();
  for (const json& size : arguments.at("calls")) {
    const std::int64_t m = size.at(0);
    const auto [route, reason] = explain(operation_of(weights)->stage_call({.m = m, .rows = size.at(1)}));
    if (!ranges.empty() && ranges.back()[1] == m - 1 && ranges.back()[2] == route && ranges.back()[3] == reason) {
      ranges.back()[1] = m;
    } else {
      ranges.push_back({m, m, route, reason});
    }
  }
  return ranges;
}

}  // namespace thinmm::harness
