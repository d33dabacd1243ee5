#include "reference/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <utility>

#include "embedded/workloads.hpp"
#include "support/input_error.hpp"
#include "support/toml_table.hpp"

namespace thinmm::reference {
namespace {

constexpr std::int64_t kFileVersion = 1;

std::vector<std::int64_t> default_loads() { return {1, 8, 16, 32, 128, 256}; }

// Our names, then PyTorch's: even entries mean BF16, odd ones FP32.
std::vector<std::string> dtype_spellings() { return {"bf16", "f32", "bfloat16", "float32"}; }

Dtype dtype_of_spelling(std::size_t index) { return index % 2 == 0 ? Dtype::kBf16 : Dtype::kF32; }

std::string too_many_weights(const Layer& layer) {
  return fmt::format("{} x {} is more than the limit of {} weights in a matrix", layer.n, layer.k, kMaxWeights);
}

bool has_layer(const Workload& workload, const std::string& name) {
  return std::ranges::find(workload.layers, name, &Layer::name) != workload.layers.end();
}

Layer read_expert_layer(const support::TomlTable& table) {
  table.allow_only({"name", "experts", "hidden", "inner", "top_k", "activation", "routing", "count"});
  Layer layer{.name = table.text("name")};
  layer.n = layer.k = table.integer("hidden", 1, kMaxExtent);
  Experts& experts = layer.experts.emplace();
  experts.count = table.integer("experts", 1, kMaxExtent);
  experts.inner = table.integer("inner", 1, kMaxExtent);
  experts.top_k = table.integer("top_k", 1, experts.count);
  if (const std::string why = objection_to(experts, layer.k); !why.empty()) table.fail("experts", why);
  if (table.has("activation"))
    experts.activation = static_cast<Activation>(table.choice("activation", {"silu", "gelu", "gelu_tanh"}));
  if (table.has("routing") && table.choice("routing", {"uniform", "skewed"}) == 1) layer.routing = Routing::kSkewed;
  if (table.has("count")) layer.count = table.integer("count", 1, kMaxRepeats);
  return layer;
}

Layer read_layer(const support::TomlTable& table) {
  if (table.has("experts") || table.has("top_k")) return read_expert_layer(table);
  table.allow_only({"name", "n", "k", "dtype", "count", "slice"});
  Layer layer;
  layer.name = table.text("name");
  layer.n = table.integer("n", 1, kMaxExtent);
  layer.k = table.integer("k", 1, kMaxExtent);
  if (layer.n * layer.k > kMaxWeights) table.fail("k", too_many_weights(layer));
  if (table.has("dtype")) layer.dtype = dtype_of_spelling(table.choice("dtype", dtype_spellings()));
  if (table.has("count")) layer.count = table.integer("count", 1, kMaxRepeats);
  if (table.has("slice")) {
    const support::TomlTable slice = table.table("slice");
    slice.allow_only({"rows", "up_to_m"});
    layer.slice = {.rows = slice.integer("rows", 1, layer.n), .up_to_m = slice.integer("up_to_m", 1, kMaxTokens)};
  }
  return layer;
}

std::vector<std::int64_t> read_loads(const support::TomlTable& file) {
  if (!file.has("loads")) return default_loads();
  const std::vector<std::int64_t> listed = file.integers("loads", 1, kMaxTokens, kMaxLoads);
  if (listed.empty()) file.fail("loads", "'loads' is empty");
  std::set<std::int64_t> loads;
  for (const std::int64_t m : listed) {
    if (!loads.insert(m).second) file.fail("loads", fmt::format("'loads' lists {} twice", m));
  }
  return {loads.begin(), loads.end()};
}

Workload read_workload(const support::TomlTable& file, const std::string& default_name) {
  file.require_version_up_to(kFileVersion);
  file.allow_only({"version", "name", "loads", "depth", "layer"});
  Workload workload;
  workload.name = file.has("name") ? file.text("name") : default_name;
  workload.loads = read_loads(file);
  if (file.has("depth")) workload.depth = file.integer("depth", 1, kMaxRepeats);
  for (const support::TomlTable& table : file.tables("layer", kMaxLayers)) {
    Layer layer = read_layer(table);
    if (has_layer(workload, layer.name))
      table.fail("name", "a second layer is named " + support::in_quotes(layer.name));
    workload.layers.push_back(std::move(layer));
  }
  if (workload.layers.empty()) file.fail("layer", "a workload needs at least one [[layer]]");
  return workload;
}

std::string stem_of(std::string_view path) { return std::filesystem::path(path).stem(); }

std::pair<std::string_view, std::optional<std::string_view>> split_once(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::int64_t parse_size(std::string_view text, std::int64_t min, std::int64_t max, std::string_view context) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < min || value > max) {
    throw support::InputError(
        fmt::format("{}: {} is not a whole number from {} to {}", context, support::in_quotes(text), min, max));
  }
  return value;
}

Layer parse_shape(const std::string& shape) {
  const std::string context = "--shape " + support::in_quotes(shape);
  const std::string lowered = support::lower_case(shape);
  const auto [size, dtype] = split_once(lowered, ':');
  const auto [n, k] = split_once(size, 'x');
  if (!k || k->find('x') != std::string_view::npos) {
    throw support::InputError(context + ": expected NxK or NxK:f32, such as 4096x8192; give token counts with --m");
  }
  Layer layer;
  layer.n = parse_size(n, 1, kMaxExtent, context);
  layer.k = parse_size(*k, 1, kMaxExtent, context);
  if (layer.n * layer.k > kMaxWeights) throw support::InputError(context + ": " + too_many_weights(layer));
  if (dtype) {
    const std::vector<std::string> spellings = dtype_spellings();
    const auto found = std::ranges::find(spellings, *dtype);
    if (found == spellings.end()) throw support::InputError(context + ": the type after the colon must be bf16 or f32");
    layer.dtype = dtype_of_spelling(found - spellings.begin());
  }
  layer.name = fmt::format("{}x{}{}", layer.n, layer.k, layer.dtype == Dtype::kF32 ? ":f32" : "");
  return layer;
}

}  // namespace

std::vector<Layer> Workload::projections() const {
  std::vector<Layer> chosen = layers;
  std::erase_if(chosen, [](const Layer& layer) { return layer.experts.has_value(); });
  return chosen;
}

std::vector<Layer> Workload::expert_layers() const {
  std::vector<Layer> chosen = layers;
  std::erase_if(chosen, [](const Layer& layer) { return !layer.experts; });
  return chosen;
}

Workload load_workload(const std::string& name_or_path) {
  for (const auto& [file, text] : embedded::kWorkloads) {
    const std::string name = stem_of(file);
    if (name == support::lower_case(name_or_path))
      return read_workload(support::TomlTable::parse(text, std::string(file)), name);
  }
  std::error_code error;
  const bool meant_as_path = name_or_path.find_first_of("./") != std::string::npos;
  if (!meant_as_path && !std::filesystem::exists(name_or_path, error)) {
    throw support::InputError(fmt::format("{} is neither a built-in workload nor a file; {}",
                                          support::in_quotes(name_or_path),
                                          support::suggest(name_or_path, builtin_workload_names())));
  }
  return read_workload(support::TomlTable::read(name_or_path), stem_of(name_or_path));
}

std::vector<std::string> builtin_workload_names() {
  std::vector<std::string> names;
  names.reserve(embedded::kWorkloads.size());
  for (const auto& file : embedded::kWorkloads) names.push_back(stem_of(file.first));
  return names;
}

Workload workload_of_shapes(const std::vector<std::string>& shapes) {
  if (shapes.size() > kMaxLayers)
    throw support::InputError(fmt::format("more than the limit of {} shapes", kMaxLayers));
  Workload workload{.name = "shapes", .loads = default_loads()};
  for (const std::string& shape : shapes) {
    Layer layer = parse_shape(shape);
    if (!has_layer(workload, layer.name)) workload.layers.push_back(std::move(layer));
  }
  return workload;
}

std::vector<std::int64_t> parse_token_counts(std::string_view list) {
  const std::string context = "--m " + support::in_quotes(list);
  std::set<std::int64_t> counts;
  for (std::optional<std::string_view> rest = list; rest;) {
    const auto [item, others] = split_once(*rest, ',');
    const auto [from, to] = item.starts_with('-') ? split_once(item, ',') : split_once(item, '-');
    const std::int64_t first = parse_size(from, 0, kMaxTokens, context);
    const std::int64_t last = to ? parse_size(*to, first, kMaxTokens, context) : first;
    for (std::int64_t m = first; m <= last; ++m) counts.insert(m);
    if (counts.size() > kMaxLoads)
      throw support::InputError(fmt::format("{}: more than {} token counts", context, kMaxLoads));
    rest = others;
  }
  return {counts.begin(), counts.end()};
}

}  // namespace thinmm::reference
