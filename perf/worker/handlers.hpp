// The requests behind perf/stage/worker_sampler.cpp.
#pragma once

#include "harness/server/serve.hpp"

namespace thinmm::perf {

nlohmann::json handle_open(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_measure(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_profile(harness::Context& context, const nlohmann::json& arguments);
nlohmann::json handle_close(harness::Context& context, const nlohmann::json& arguments);

}  // namespace thinmm::perf
