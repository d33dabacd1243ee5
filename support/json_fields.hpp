// Maps a struct's members to JSON keys of the same names.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <type_traits>

namespace thinmm::support {

template <typename Value>
void write_field(nlohmann::json& json, const char* key, const Value& value) {
  json[key] = value;
}

template <typename Value>
void write_field(nlohmann::json& json, const char* key, const std::optional<Value>& value) {
  if (value) json[key] = *value;
}

template <typename Value>
void read_field(const nlohmann::json& json, const char* key, Value& value) {
  if (json.contains(key) && !json[key].is_null()) json[key].get_to(value);
}

template <typename Value>
void read_field(const nlohmann::json& json, const char* key, std::optional<Value>& value) {
  if (json.contains(key) && !json[key].is_null()) json[key].get_to(value.emplace());
}

}  // namespace thinmm::support

// nlohmann's own mappers would refuse a null, and cannot leave out an empty std::optional.
#define THINMM_WRITE_FIELD(field) ::thinmm::support::write_field(json, #field, value.field);
#define THINMM_READ_FIELD(field) ::thinmm::support::read_field(json, #field, value.field);
#define THINMM_WRITE_FIELDS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(THINMM_WRITE_FIELD, __VA_ARGS__))
#define THINMM_READ_FIELDS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(THINMM_READ_FIELD, __VA_ARGS__))

#define THINMM_JSON(Type, ...)                                                             \
  void from_json(const nlohmann::json& json, std::type_identity_t<Type>& value) {          \
    if (!json.is_object()) throw std::invalid_argument("expected an object for a " #Type); \
    THINMM_READ_FIELDS(__VA_ARGS__)                                                        \
  }                                                                                        \
  void to_json(nlohmann::json& json, const Type& value) { THINMM_WRITE_FIELDS(__VA_ARGS__) }
