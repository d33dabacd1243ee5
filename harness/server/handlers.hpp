// The requests that the harness answers itself.
#pragma once

#include "harness/server/serve.hpp"

namespace thinmm::harness {

// Behind client/worker.hpp.
nlohmann::json handle_device(Context& context, const nlohmann::json& arguments);
nlohmann::json handle_traits(Context& context, const nlohmann::json& index);
nlohmann::json handle_sha256(Context& context, const nlohmann::json& index);

// Behind client/run_case.hpp.
nlohmann::json handle_case(Context& context, const nlohmann::json& test);
nlohmann::json handle_routes(Context& context, const nlohmann::json& weights);
nlohmann::json handle_bad_arguments(Context& context, const nlohmann::json& arguments);
nlohmann::json handle_bad_argument(Context& context, const nlohmann::json& index);

// Behind `thinmm info`.
nlohmann::json handle_weight_facts(Context& context, const nlohmann::json& arguments);
nlohmann::json handle_explain_routes(Context& context, const nlohmann::json& arguments);

}  // namespace thinmm::harness
