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

#define THINMM_WRITE_FIELD(field) ::thinmm::support::write_field(json, #field, value.field);
#define THINMM_READ_FIELD(field) ::thinmm::support::read_field(json, #field, value.field);

#define THINMM_FROM_JSON(Type, ...)                                                        \
  void from_json(const nlohmann::json& json, std::type_identity_t<Type>& value) {          \
    if (!json.is_object()) throw std::invalid_argument("expected an object for a " #Type); \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(THINMM_READ_FIELD, __VA_ARGS__))              \
  }

#define THINMM_JSON(Type, ...)                           \
  void to_json(nlohmann::json& json, const Type& value){ \
      NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(THINMM_WRITE_FIELD, __VA_ARGS__))} THINMM_FROM_JSON(Type, __VA_ARGS__)
