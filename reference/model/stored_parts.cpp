#include "reference/model/stored_parts.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "reference/model/serving.hpp"

namespace thinmm::reference::model {
namespace {

constexpr const char* kTooManyEscapes = "its values do not pack";

bool matches_any(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

std::string why_left_for_name(const std::string& name) {
  if (matches_any(name, {"*embed*", "*wte.*", "*wpe.*"})) return kEmbedding;
  const bool is_direct = matches_any(name, {"*.gate.*", "*.router.*", "*.kv_b_proj.*", "*.q_a_proj.*", "*.kv_a_proj*"});
  return is_direct ? kReadDirectly : "";
}

// Of the matrix that the engines merge it into.
std::string merged_name(std::string name) {
  for (const auto& [part, whole] :
       {std::pair(".k_proj.", ".q_proj."), std::pair(".v_proj.", ".q_proj."), std::pair(".up_proj.", ".gate_proj.")}) {
    if (const std::size_t at = name.rfind(part); at != std::string::npos) name.replace(at, std::strlen(part), whole);
  }
  return name;
}

// The layer of a matrix such as "layers.3.mlp.experts.7.up_proj.weight"; empty for any other.
std::string layer_of_expert(const std::string& name) {
  return matches_any(name, {"*.experts.[0-9]*"}) ? name.substr(0, name.rfind(".experts.")) : "";
}

// Only where they are three of one size for each expert.
std::optional<Layer> as_experts(const std::vector<Layer>& matrices) {
  const auto is_down = [](const Layer& matrix) { return matches_any(matrix.name, {"*.down_proj.*", "*.w2.*"}); };
  const auto down = std::ranges::find_if(matrices, is_down);
  const std::int64_t count = std::ranges::count_if(matrices, is_down);
  const auto is_alike = [&](const Layer& matrix) { return matrix.n * matrix.k == down->n * down->k; };
  if (std::ssize(matrices) != 3 * count || !std::ranges::all_of(matrices, is_alike)) return std::nullopt;
  return Layer{.n = down->n, .k = down->n, .dtype = down->dtype, .experts = Experts{.count = count, .inner = down->k}};
}

// Experts in two tensors for each layer, and all else that is no matrix.
void add_other_tensors(const std::vector<TensorEntry>& tensors, std::vector<Part>& parts) {
  std::map<std::string, const TensorEntry*> by_name;
  for (const TensorEntry& tensor : tensors) by_name[tensor.name] = &tensor;
  for (const TensorEntry& down : tensors) {
    if (!down.name.ends_with(".experts.down_proj") || down.shape.size() != 3 || down.dtype != "BF16") continue;
    const auto gate_up = by_name.find(down.name.substr(0, down.name.rfind('.')) + ".gate_up_proj");
    if (gate_up == by_name.end() || gate_up->second->bytes != 2 * down.bytes || by_name.contains(down.name + "_bias"))
      continue;
    // Some store each matrix transposed, but the hidden size is the one that both tensors have.
    const bool is_transposed = gate_up->second->shape.back() != down.shape[1];
    const auto size = [&](std::size_t axis) { return static_cast<std::int64_t>(down.shape[axis]); };
    const std::int64_t hidden = size(is_transposed ? 2 : 1);
    const Experts experts{.count = size(0), .inner = size(is_transposed ? 1 : 2)};
    parts.push_back({.layer = {.n = hidden, .k = hidden, .experts = experts}});
    by_name.erase(gate_up);
    by_name.erase(down.name);
  }
  for (const auto& [name, tensor] : by_name) {
    const auto words = static_cast<std::int64_t>(tensor->bytes / sizeof(std::uint16_t));
    parts.push_back({.layer = {.n = 1, .k = words}, .why_left = kNoLinearLayer});
  }
}

}  // namespace

std::vector<Part> parts_by_name(const Checkpoint& checkpoint, const std::vector<std::int64_t>& escapes) {
  struct Merged {
    std::int64_t n = 0;
    std::int64_t escapes = 0;
  };
  std::map<std::tuple<std::string, std::int64_t, Dtype>, Merged> merged;
  std::map<std::string, std::vector<Layer>> expert_layers;
  for (std::size_t i = 0; i < checkpoint.matrices.size(); ++i) {
    const Layer& matrix = checkpoint.matrices[i];
    if (const std::string layer = layer_of_expert(matrix.name); !layer.empty()) {
      expert_layers[layer].push_back(matrix);
      continue;
    }
    Merged& whole = merged[{merged_name(matrix.name), matrix.k, matrix.dtype}];
    whole = {whole.n + matrix.n, whole.escapes + escapes.at(i)};
  }

  std::vector<Part> parts;
  for (const auto& [key, whole] : merged) {
    const auto& [name, k, dtype] = key;
    Part part{.layer = {.name = name, .n = whole.n, .k = k, .dtype = dtype}, .why_left = why_left_for_name(name)};
    if (part.why_left.empty() && has_too_many_escapes(part.layer, whole.escapes)) part.why_left = kTooManyEscapes;
    parts.push_back(std::move(part));
  }
  for (const auto& [name, matrices] : expert_layers) {
    if (const std::optional<Layer> experts = as_experts(matrices)) {
      parts.push_back({.layer = *experts});
    } else {
      for (const Layer& matrix : matrices) parts.push_back({.layer = matrix, .why_left = "experts of another form"});
    }
  }
  add_other_tensors(checkpoint.others, parts);
  apply_rules(parts);
  return parts;
}

void leave_what_does_not_pack(std::vector<Part>& parts, const std::vector<Part>& by_name) {
  constexpr std::int64_t kVocabularyPadding = 64;
  for (const Part& stored : by_name) {
    if (stored.why_left != kTooManyEscapes) continue;
    const auto same = std::ranges::find_if(parts, [&](const Part& part) {
      const std::int64_t padding = part.layer.n - stored.layer.n;
      return part.why_left.empty() && !part.layer.experts && part.layer.count > 0 && part.layer.k == stored.layer.k &&
             padding >= 0 && padding < kVocabularyPadding;
    });
    if (same == parts.end()) continue;
    Part left{.layer = same->layer, .why_left = kTooManyEscapes};
    left.layer.count = 1;
    --same->layer.count;
    parts.push_back(std::move(left));
  }
  apply_rules(parts);
}

}  // namespace thinmm::reference::model
