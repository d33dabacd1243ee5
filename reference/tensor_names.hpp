// What the name of a checkpoint's tensor says about it.
#pragma once

#include <string>
#include <string_view>

namespace thinmm::reference {

// "model.layers.7.mlp.experts.3.up.weight" is {"model.layers.*.mlp.experts.*.up", "mlp.experts.*.up", "7"}.
struct Role {
  std::string pattern;
  std::string short_name;
  std::string model_layer;  // empty outside the numbered layers
};

Role role_of(std::string_view name);

// False for what has two dimensions but multiplies no x: a quantised matrix's scales, experts' biases, heads' norms.
bool may_be_projection(std::string_view name);

// GPT-2's names for the matrices that have more outputs than inputs. Other models use them for ordinary ones.
bool widens_in_conv1d_models(std::string_view name);

}  // namespace thinmm::reference
