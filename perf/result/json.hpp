// The JSON of worker messages and of the "perf" section of saved results.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "perf/result/result.hpp"
#include "perf/sampling/setup.hpp"

namespace thinmm::perf {

void to_json(nlohmann::json& json, Verdict verdict);
void to_json(nlohmann::json& json, const Setup& value);
void to_json(nlohmann::json& json, const Environment& value);
void to_json(nlohmann::json& json, const BatchRequest& value);
void to_json(nlohmann::json& json, const Batch& value);
void to_json(nlohmann::json& json, const GraphProfile& value);
void to_json(nlohmann::json& json, const Result& value);

// A missing key keeps its default and an unknown one is ignored, so that releases can read each other's results.
void from_json(const nlohmann::json& json, Verdict& verdict);
void from_json(const nlohmann::json& json, Setup& value);
void from_json(const nlohmann::json& json, Environment& value);
void from_json(const nlohmann::json& json, BatchRequest& value);
void from_json(const nlohmann::json& json, Batch& value);
void from_json(const nlohmann::json& json, GraphProfile& value);
void from_json(const nlohmann::json& json, Result& value);

}  // namespace thinmm::perf
