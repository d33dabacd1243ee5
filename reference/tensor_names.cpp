#include "reference/tensor_names.hpp"

#include <algorithm>
#include <array>

#include "support/input_error.hpp"

namespace thinmm::reference {
namespace {

std::string_view without_weight(std::string_view name) {
  constexpr std::string_view kSuffix = ".weight";
  if (name.size() > kSuffix.size() && name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
  return name;
}

std::string_view last_word(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

Role role_of(std::string_view name) {
  name = without_weight(name);
  Role role;
  for (std::size_t at = 0; at <= name.size();) {
    const std::string_view word = name.substr(at, name.find('.', at) - at);
    const bool is_number = !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
    const std::string_view general = is_number ? "*" : word;
    role.pattern.append(at == 0 ? "" : ".").append(general);
    if (!role.model_layer.empty()) role.short_name.append(role.short_name.empty() ? "" : ".").append(general);
    if (is_number && role.model_layer.empty()) role.model_layer = word;
    at += word.size() + 1;
  }
  if (role.short_name.empty()) role.short_name = role.pattern;
  return role;
}

bool may_be_projection(std::string_view name) {
  constexpr auto kOthers = std::to_array<std::string_view>(
      {"bias", "biases", "scale", "scales", "zero", "zeros", "absmax", "norm", "layernorm", "log"});
  const std::string_view module = without_weight(name);
  const std::string parts = "_" + support::lower_case(std::string(last_word(module))) + "_";
  return std::ranges::none_of(kOthers, [&](std::string_view other) {
    const std::string part = "_" + std::string(other) + "_";
    // A module's last part says what it is: "scale_proj.weight" is a projection.
    return module.size() < name.size() ? parts.ends_with(part) : parts.find(part) != std::string::npos;
  });
}

bool widens_in_conv1d_models(std::string_view name) {
  const std::string_view module = last_word(without_weight(name));
  return module == "c_attn" || module == "c_fc";
}

}  // namespace thinmm::reference
