#include "reference/model/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "embedded/defaults.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/json_nesting.hpp"

namespace thinmm::reference::model {
namespace {

using nlohmann::json;

constexpr int kMaxConfigNesting = 32;

}  // namespace

Config::Config(std::string file, std::string prefix, json values)
    : file_(std::move(file)), prefix_(std::move(prefix)), values_(std::make_shared<const json>(std::move(values))) {}

Config Config::read(const std::string& file) {
  const std::string text = support::read_text_file(file);
  support::refuse_deep_nesting(text, file, kMaxConfigNesting);
  json values;
  try {
    values = json::parse(text);
  } catch (const json::exception& error) {
    throw support::InputError(file, 0, fmt::format("not JSON: {}", error.what()));
  }
  if (!values.is_object()) throw support::InputError(file, 0, "not a model's config: expected a JSON object");
  return {file, "", std::move(values)};
}

Config Config::with_defaults_of(const std::string& model_type) const {
  json values = json::parse(embedded::kDefaults.front().second).value(model_type, json::object());
  values.update(*values_);
  return {file_, prefix_, std::move(values)};
}

Config Config::section(const std::string& key) const {
  if (has(key) && !values_->at(key).is_object()) fail_for_value(key, "an object");
  return {file_, prefix_ + key + ".", has(key) ? values_->at(key) : json::object()};
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : values_->items()) keys.push_back(item.key());
  return keys;
}

bool Config::has(const std::string& key) const { return values_->contains(key) && !values_->at(key).is_null(); }

std::int64_t Config::integer(const std::string& key, std::int64_t least, std::int64_t most) const {
  if (!has(key)) fail(quoted(key) + " is missing");
  const json& value = values_->at(key);
  if (!value.is_number_integer() || value.get<std::int64_t>() < least || value.get<std::int64_t>() > most) {
    fail_for_value(key, fmt::format("a whole number from {} to {}", least, most));
  }
  return value.get<std::int64_t>();
}

std::int64_t Config::size(const std::string& key, std::int64_t most) const { return integer(key, 1, most); }

std::int64_t Config::size_or(const std::string& key, std::int64_t otherwise) const {
  return has(key) ? integer(key, 0, kMaxExtent) : otherwise;
}

bool Config::flag_or(const std::string& key, bool otherwise) const {
  if (!has(key)) return otherwise;
  if (!values_->at(key).is_boolean()) fail_for_value(key, "true or false");
  return values_->at(key).get<bool>();
}

std::string Config::text_or(const std::string& key, const std::string& otherwise) const {
  if (!has(key)) return otherwise;
  if (!values_->at(key).is_string()) fail_for_value(key, "a string");
  return values_->at(key).get<std::string>();
}

std::vector<std::int64_t> Config::integers(const std::string& key) const {
  if (!has(key)) return {};
  const json& list = values_->at(key);
  if (!list.is_array() || !std::ranges::all_of(list, &json::is_number_integer))
    fail_for_value(key, "a list of whole numbers");
  return list.get<std::vector<std::int64_t>>();
}

std::vector<std::string> Config::words(const std::string& key) const {
  if (!has(key)) return {};
  const json& list = values_->at(key);
  if (!list.is_array() || !std::ranges::all_of(list, &json::is_string)) fail_for_value(key, "a list of strings");
  return list.get<std::vector<std::string>>();
}

std::string Config::quoted(const std::string& key) const { return support::in_quotes(prefix_ + key); }

void Config::fail(const std::string& cause) const { throw support::InputError(file_, 0, cause); }

void Config::fail_for_value(const std::string& key, const std::string& expected) const {
  fail(fmt::format("{} must be {}, not {}", quoted(key), expected, support::in_quotes(values_->at(key).dump())));
}

}  // namespace thinmm::reference::model
