// The worker's side of route_bench.cpp. Only a build with CUDA has it.
#pragma once

#include "harness/server/serve.hpp"

namespace thinmm::perf {

nlohmann::json handle_tune_card(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_tune_search(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_tune_launches(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_tune_time(harness::Context& context, const nlohmann::json& arguments);

}  // namespace thinmm::perf
