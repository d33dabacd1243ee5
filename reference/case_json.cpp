// Cases as JSON. A field with its default value is left out, so the defaults are part of the format.
#include <algorithm>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "reference/case.hpp"
#include "support/input_error.hpp"
#include "support/json_text.hpp"

namespace thinmm::reference {
namespace {

using nlohmann::json;

constexpr const char* kFormat = "thinmm-case";
constexpr int kVersion = 1;

// Each struct's fields, listed once for both directions. Case files hold these names, so they never change.
#define THINMM_VISIT_FIELD(name) field(#name, &Struct::name);
#define THINMM_CASE_FIELDS(Type, ...)                                          \
  void fields(const Type* /*type*/, const auto& field) {                       \
    using Struct = Type;                                                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(THINMM_VISIT_FIELD, __VA_ARGS__)) \
  }

THINMM_CASE_FIELDS(Layout, pad, offset, at_page_end)
THINMM_CASE_FIELDS(TensorSource, file, tensor, offset)
THINMM_CASE_FIELDS(Patch, row, col, rows, cols, bits, random_bits)
THINMM_CASE_FIELDS(Experts, count, inner, top_k, activation, probe)
THINMM_CASE_FIELDS(Weights, n, k, dtype, family, seed, layout, compact, batch_invariant, y_f32, route, layer, source,
                   patches, experts)
THINMM_CASE_FIELDS(Call, m, first_row, rows, bias, full_bias, family, seed, first_x, shuffle, scale, x, y, y_before,
                   late_x, early_consumer, routing, masked_bias, side_offset)
THINMM_CASE_FIELDS(Step, op, plan, stream, graph, repeats, call)
THINMM_CASE_FIELDS(Case, plans, steps, level, same_bits, memory_traffic, junk_workspace, fresh_process, same_addresses)

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::same_as<T, std::string>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept List = !Scalar<T> && requires(T value) { value.emplace_back(); };

std::string_view name_of(Dtype dtype) { return dtype_name(dtype); }

template <typename Enum>
std::vector<std::string> words_of() {
  int last = 1;
  if constexpr (requires { Enum::kLast; }) last = static_cast<int>(Enum::kLast);
  std::vector<std::string> words;
  for (int value = 0; value <= last; ++value) words.emplace_back(name_of(static_cast<Enum>(value)));
  return words;
}

template <typename T>
json write(const T& value) {
  if constexpr (Scalar<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : json();
  } else if constexpr (List<T>) {
    json list = json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else {
    const T defaults;
    json object = json::object();
    fields(&value, [&](const char* key, auto member) {
      if (value.*member != defaults.*member) object[key] = write(value.*member);
    });
    return object;
  }
}

void require(bool condition, const std::string& path, const std::string& what) {
  if (!condition) throw support::InputError((path.empty() ? "the case" : path) + " must be " + what);
}

template <Scalar T>
void read_scalar(const json& from, const std::string& path, T& value) {
  if constexpr (std::same_as<T, bool>) {
    require(from.is_boolean(), path, "true or false");
  } else if constexpr (std::same_as<T, std::string>) {
    require(from.is_string(), path, "a string");
  } else if constexpr (std::same_as<T, float>) {
    require(from.is_number() && std::abs(from.get<double>()) <= std::numeric_limits<float>::max(), path,
            "a number that fits FP32");
  } else {
    require(from.is_number_integer(), path, "a whole number");
    require(from.is_number_unsigned() ? std::in_range<T>(from.get<std::uint64_t>())
                                      : std::in_range<T>(from.get<std::int64_t>()),
            path, "within the range of its type");
  }
  from.get_to(value);
}

std::size_t index_of(const std::string& word, const std::vector<std::string>& known, const std::string& what) {
  const auto found = std::ranges::find(known, word);
  if (found == known.end())
    throw support::InputError("unknown " + what + " " + support::in_quotes(word) + "; " +
                              support::suggest(word, known));
  return static_cast<std::size_t>(found - known.begin());
}

template <typename T>
void read(const json& from, const std::string& path, T& value) {
  if constexpr (Scalar<T>) {
    read_scalar(from, path, value);
  } else if constexpr (std::is_enum_v<T>) {
    require(from.is_string(), path, "a string");
    value = static_cast<T>(index_of(support::lower_case(from.get<std::string>()), words_of<T>(), path));
  } else if constexpr (Optional<T>) {
    read(from, path, value.emplace());
  } else if constexpr (List<T>) {
    require(from.is_array(), path, "a list");
    value.resize(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) read(from[i], path + "[" + std::to_string(i) + "]", value[i]);
  } else {
    require(from.is_object(), path, "an object");
    std::vector<std::string> keys;
    fields(&value, [&](const char* key, auto member) {
      keys.emplace_back(key);
      if (from.contains(key)) read(from[key], path.empty() ? key : path + "." + key, value.*member);
    });
    for (const auto& item : from.items()) index_of(item.key(), keys, path.empty() ? "key" : "key in " + path);
  }
}

Case read_document(json document) {
  if (!document.is_object() || document["format"] != kFormat) {
    throw support::InputError(std::string(R"(not a case: it lacks "format": ")") + kFormat + '"');
  }
  int version = 0;
  read(document["version"], "version", version);
  if (version < 1 || version > kVersion) {
    throw support::InputError("the case has version " + std::to_string(version) +
                              ", and this release reads up to version " + std::to_string(kVersion));
  }
  for (const char* key : {"format", "version", "note"}) document.erase(key);
  Case test;
  read(document, "", test);
  validate(test);
  return test;
}

}  // namespace

std::string format_case(const Case& test, std::string_view note) {
  json document = write(test);
  document["format"] = kFormat;
  document["version"] = kVersion;
  if (!note.empty()) document["note"] = note;
  return support::json_text(document);
}

Case parse_case(std::string_view text, std::string_view file) {
  try {
    return read_document(json::parse(text));
  } catch (const json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte > 0 ? error.byte - 1 : 0);
    throw support::InputError(file, 1 + std::ranges::count(before, '\n'),
                              before.size() == text.size()
                                  ? "the JSON ends too early"
                                  : "not valid JSON at " + support::in_quotes(text.substr(before.size(), 16)));
  } catch (const json::exception&) {
    throw support::InputError(file, 0, "a number is too large");
  } catch (const support::InputError& error) {
    throw support::InputError(file, 0, error.what());
  }
}

void to_json(json& json, const Weights& weights) { json = write(weights); }
void from_json(const json& json, Weights& weights) { read(json, "", weights = {}); }
void to_json(json& json, const Case& test) { json = write(test); }
void from_json(const json& json, Case& test) { read(json, "", test = {}); }

}  // namespace thinmm::reference
