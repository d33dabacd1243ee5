// What parent and worker say to each other.
//
// A request is {"name", "arguments"}; the first is named "start" and carries the WorkerOptions. The worker answers
// any number of {"grant": seconds}, and then one of {"result"}, {"input_error"} and {"failure", "kind"}. After the last
// two it ends.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "harness/protocol/traits.hpp"
#include "harness/protocol/worker_options.hpp"

namespace thinmm::harness {

// False if the other end is gone. Text that is not UTF-8, as a candidate's may be, is mended.
bool send_json(int socket, const nlohmann::json& message);

void to_json(nlohmann::json& json, const WorkerOptions& value);
void from_json(const nlohmann::json& json, WorkerOptions& value);
void to_json(nlohmann::json& json, const Traits& value);
void from_json(const nlohmann::json& json, Traits& value);

}  // namespace thinmm::harness
