#include "harness/protocol/messages.hpp"

#include <nlohmann/json.hpp>

#include "harness/protocol/channel.hpp"
#include "harness/protocol/verdict.hpp"

namespace thinmm::harness {
namespace {

using nlohmann::json;

// Both ends are one build, so a struct travels as the list of its fields, which each `fields` gives once.
void fields(reference::Slice& v, const auto& each) { each(v.rows, v.up_to_m); }
void fields(reference::TensorSource& v, const auto& each) { each(v.file, v.tensor, v.offset); }
void fields(reference::Layer& v, const auto& each) { each(v.name, v.n, v.k, v.dtype, v.count, v.slice, v.sources); }
void fields(reference::Workload& v, const auto& each) { each(v.name, v.loads, v.depth, v.layers); }
void fields(WorkerOptions& v, const auto& each) { each(v.device, v.candidates, v.workload); }
void fields(Traits& v, const auto& each) {
  each(v.ours, v.workload_only, v.owns_output, v.needs_warm_up, v.no_flags, v.no_bias);
}
void fields(reference::Errors& v, const auto& each) { each(v.whole, v.row, v.probe, v.element); }
void fields(reference::ErrorMap& v, const auto& each) { each(v.m, v.n, v.rows, v.cols, v.cells); }
void fields(CallRecord& v, const auto& each) { each(v.plan, v.m, v.repeats, v.route, v.errors, v.bits); }
void fields(Verdict& v, const auto& each) { each(v.outcome, v.kind, v.message, v.step, v.map, v.calls); }

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;

template <typename T>
json pack(T& value) {
  if constexpr (Scalar<T>) {
    return value;
  } else {
    json list = json::array();
    if constexpr (requires { value.has_value(); }) {
      if (value) list.push_back(pack(*value));
    } else if constexpr (requires { value.size(); }) {
      for (auto& item : value) list.push_back(pack(item));
    } else {
      fields(value, [&](auto&... field) { (list.push_back(pack(field)), ...); });
    }
    return list;
  }
}

template <typename T>
void unpack(const json& from, T& value) {
  if constexpr (Scalar<T>) {
    from.get_to(value);
  } else if constexpr (requires { value.has_value(); }) {
    if (!from.empty()) unpack(from.at(0), value.emplace());
  } else if constexpr (requires { value.size(); }) {
    value.resize(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) unpack(from.at(i), value[i]);
  } else {
    std::size_t index = 0;
    fields(value, [&](auto&... field) { (unpack(from.at(index++), field), ...); });
  }
}

template <typename T>
json pack_copy(T value) {
  return pack(value);
}

}  // namespace

bool send_json(int socket, const json& message) {
  return send_message(socket, message.dump(-1, ' ', false, json::error_handler_t::replace));
}

void to_json(json& json, const WorkerOptions& options) { json = pack_copy(options); }
void from_json(const json& json, WorkerOptions& options) { unpack(json, options); }
void to_json(json& json, const Traits& traits) { json = pack_copy(traits); }
void from_json(const json& json, Traits& traits) { unpack(json, traits); }
void to_json(json& json, const Verdict& verdict) { json = pack_copy(verdict); }
void from_json(const json& json, Verdict& verdict) { unpack(json, verdict); }

}  // namespace thinmm::harness
