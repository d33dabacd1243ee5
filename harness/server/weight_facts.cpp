// The requests behind `thinmm info`: each prepares one matrix with libthinmm and says how it came out.
#include <array>
#include <nlohmann/json.hpp>

#include "harness/server/handlers.hpp"
#include "harness/server/run/bench.hpp"
#include "thinmm/ext.h"

namespace thinmm::harness {

nlohmann::json handle_weight_facts(Context& context, const nlohmann::json& arguments) {
  constexpr std::array kFormats{"plain", "packed", "hi-lo"};
  const auto weights = arguments.get<reference::Weights>();
  Bench& bench = context.bench();
  const auto prepared = bench.prepare(weights, bench.stream(0));
  thinmm_plan_facts facts{.struct_size = sizeof(thinmm_plan_facts)};
  require_ok(bench.candidate(), THINMM_SYMBOL(bench.candidate(), thinmm_get_facts)(prepared->plan->handle(), &facts),
             "thinmm_get_facts");
  return {{"format", kFormats.at(facts.format)},
          {"reason", facts.reason},
          {"original_bytes", facts.original_bytes},
          {"stored_bytes", facts.packed_bytes == 0 ? facts.original_bytes : facts.packed_bytes},
          {"escapes", facts.escapes},
          {"spilled", facts.spilled},
          {"route", bench.route_of(*prepared->plan, operation_of(weights)->stage_call({.m = 1}))}};
}

// The route of each contiguous call [m, rows], and its reason.
nlohmann::json handle_explain_routes(Context& context, const nlohmann::json& arguments) {
  const auto weights = arguments.at("weights").get<reference::Weights>();
  Bench& bench = context.bench();
  const auto prepared = bench.prepare(weights, bench.stream(0));
  nlohmann::json routes = nlohmann::json::array();
  for (const nlohmann::json& size : arguments.at("calls")) {
    const auto call = operation_of(weights)->stage_call({.m = size.at(0), .rows = size.at(1)});
    if (weights.experts) {
      routes.push_back({{"route", bench.route_of(*prepared->plan, call)}, {"reason", "by the size of the call"}});
      continue;
    }
    thinmm_route_choice choice{.struct_size = sizeof(thinmm_route_choice)};
    const auto explain = THINMM_SYMBOL(bench.candidate(), thinmm_explain_route);
    require_ok(bench.candidate(), explain(prepared->plan->handle(), &std::get<thinmm_call>(call), &choice),
               "thinmm_explain_route");
    routes.push_back({{"route", choice.name}, {"reason", choice.reason}});
  }
  return routes;
}

}  // namespace thinmm::harness
