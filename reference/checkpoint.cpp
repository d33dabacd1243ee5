#include "reference/checkpoint.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "reference/safetensors.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::reference {
namespace {

namespace fs = std::filesystem;

std::vector<TensorEntry> read_shards(const std::set<std::string>& shards, const std::string& origin) {
  if (shards.size() > kMaxShards)
    throw support::InputError(origin, 0, fmt::format("more than the limit of {} shards", kMaxShards));
  std::vector<TensorEntry> tensors;
  for (const std::string& shard : shards) {
    for (TensorEntry& tensor : read_safetensors(shard)) tensors.push_back(std::move(tensor));
    if (tensors.size() > kMaxTensors) {
      throw support::InputError(origin, 0, fmt::format("more than the limit of {} tensors", kMaxTensors));
    }
  }
  return tensors;
}

std::vector<TensorEntry> read_index(const fs::path& index) {
  std::map<std::string, std::string> wanted = parse_shard_index(support::read_text_file(index, kMaxHeaderBytes), index);
  std::set<std::string> shards;
  for (auto& [name, shard] : wanted) {
    shard = index.parent_path() / shard;
    shards.insert(shard);
  }
  std::vector<TensorEntry> tensors;
  for (TensorEntry& tensor : read_shards(shards, index)) {
    const auto listed = wanted.find(tensor.name);
    if (listed == wanted.end() || listed->second != tensor.file) continue;
    wanted.erase(listed);
    tensors.push_back(std::move(tensor));
  }
  if (!wanted.empty()) {
    const auto& [name, shard] = *wanted.begin();
    throw support::InputError(index.string(), 0,
                              fmt::format("it lists {} in {}, which lacks it", support::in_quotes(name), shard));
  }
  return tensors;
}

std::set<std::string> files_ending_in(const fs::path& folder, std::string_view ending) {
  std::set<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    // Hidden files include the "._" companions that macOS leaves on shared disks.
    if (name.ends_with(ending) && !name.starts_with('.')) files.insert(entry.path());
  }
  if (error) throw support::InputError(folder.string(), 0, "cannot read it: " + error.message());
  return files;
}

// Some models ship their weights twice, so Hugging Face's standard names come first.
std::vector<TensorEntry> read_folder(const fs::path& folder) {
  std::error_code error;
  if (const fs::path index = folder / "model.safetensors.index.json"; fs::exists(index, error))
    return read_index(index);
  if (const fs::path file = folder / "model.safetensors"; fs::exists(file, error)) return read_safetensors(file);
  const std::set<std::string> indexes = files_ending_in(folder, ".safetensors.index.json");
  if (indexes.size() > 1) throw support::InputError(folder.string(), 0, "holds several indexes: name one of them");
  if (indexes.size() == 1) return read_index(*indexes.begin());
  const std::set<std::string> files = files_ending_in(folder, ".safetensors");
  if (files.empty()) throw support::InputError(folder.string(), 0, "holds no .safetensors file");
  return read_shards(files, folder);
}

std::vector<TensorEntry> read_tensors(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return read_folder(path);
  return support::lower_case(path).ends_with(".json") ? read_index(path) : read_safetensors(path);
}

std::vector<TensorEntry> select(std::vector<TensorEntry> tensors, const std::vector<std::string>& patterns,
                                const std::string& path) {
  if (patterns.empty()) return tensors;
  const auto matches = [](const std::string& pattern, const TensorEntry& tensor) {
    return fnmatch(pattern.c_str(), tensor.name.c_str(), 0) == 0;
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(tensors, [&](const TensorEntry& tensor) { return matches(pattern, tensor); })) {
      throw support::InputError(path, 0, fmt::format("no tensor's whole name matches {}", support::in_quotes(pattern)));
    }
  }
  std::erase_if(tensors, [&](const TensorEntry& tensor) {
    return std::ranges::none_of(patterns, [&](const std::string& pattern) { return matches(pattern, tensor); });
  });
  return tensors;
}

std::string_view format_name(Dtype dtype) { return dtype == Dtype::kF32 ? "F32" : "BF16"; }

Layer layer_of(const TensorEntry& tensor) {
  const std::uint64_t n = tensor.shape[0];
  const std::uint64_t k = tensor.shape[1];
  if (std::cmp_greater(std::max(n, k), kMaxExtent) || std::cmp_greater(n * k, kMaxWeights)) {
    throw support::InputError(
        tensor.file, 0,
        fmt::format("tensor {} is {} x {}, past the limits of {} a side and {} weights; choose others "
                    "with --tensor",
                    support::in_quotes(tensor.name), n, k, kMaxExtent, kMaxWeights));
  }
  return {.name = tensor.name,
          .n = static_cast<std::int64_t>(n),
          .k = static_cast<std::int64_t>(k),
          .dtype = tensor.dtype == format_name(Dtype::kF32) ? Dtype::kF32 : Dtype::kBf16,
          // Absolute, so that a saved case can be replayed from any folder.
          .sources = {{.file = fs::absolute(tensor.file), .tensor = tensor.name, .offset = tensor.offset}}};
}

void sort_and_refuse_repeats(std::vector<Layer>& matrices, const std::string& path) {
  std::ranges::sort(matrices,
                    [](const Layer& a, const Layer& b) { return strverscmp(a.name.c_str(), b.name.c_str()) < 0; });
  const auto repeat = std::ranges::adjacent_find(matrices, {}, &Layer::name);
  if (repeat == matrices.end()) return;
  throw support::InputError(
      path, 0,
      fmt::format("{} is in both {} and {}: name one file or an index", support::in_quotes(repeat->name),
                  repeat->sources[0].file, std::next(repeat)->sources[0].file));
}

// "model.layers.7.mlp.experts.3.up.weight" is {"model.layers.*.mlp.experts.*.up", "mlp.experts.*.up", "7"}.
struct Role {
  std::string pattern;
  std::string short_name;
  std::string model_layer;  // empty outside the numbered layers
};

Role role_of(std::string_view name) {
  constexpr std::string_view kSuffix = ".weight";
  if (name.size() > kSuffix.size() && name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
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

struct Group {
  Role role;
  Layer layer;
  std::set<std::string> model_layers;
};

std::vector<Group> group_by_role(const Checkpoint& checkpoint) {
  std::vector<Group> groups;
  for (const Layer& matrix : checkpoint.matrices) {
    const Role role = role_of(matrix.name);
    auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return other.role.pattern == role.pattern && other.layer.n == matrix.n && other.layer.k == matrix.k &&
             other.layer.dtype == matrix.dtype;
    });
    if (group != groups.end()) {
      group->layer.sources.push_back(matrix.sources[0]);
    } else if (groups.size() < kMaxLayers) {
      group = groups.insert(groups.end(), {.role = role, .layer = matrix});
    } else {
      throw support::InputError(
          checkpoint.name, 0,
          fmt::format("more than the limit of {} kinds of matrix; choose some with --tensor", kMaxLayers));
    }
    group->model_layers.insert(role.model_layer);
  }
  return groups;
}

void leave_out_unnumbered(std::vector<Group>& groups, std::vector<std::string>& notes) {
  if (std::ranges::none_of(groups, [](const Group& group) { return group.model_layers.size() > 1; })) return;
  std::erase_if(groups, [&](const Group& group) {
    if (!group.role.model_layer.empty()) return false;
    notes.push_back(group.layer.name + " is outside the numbered layers and was left out; --tensor chooses it");
    return true;
  });
}

std::string name_of(const std::string& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

}  // namespace

Checkpoint open_checkpoint(const std::string& path, const std::vector<std::string>& patterns) {
  Checkpoint checkpoint;
  std::map<std::string, std::size_t> other_types;
  for (const TensorEntry& tensor : select(read_tensors(path), patterns, path)) {
    if (tensor.shape.size() < 2 || tensor.bytes == 0) continue;
    if (tensor.shape.size() > 2) {
      ++other_types["more than two dimensions"];
    } else if (tensor.dtype != format_name(Dtype::kBf16) && tensor.dtype != format_name(Dtype::kF32)) {
      ++other_types["the type " + tensor.dtype];
    } else {
      checkpoint.matrices.push_back(layer_of(tensor));
    }
  }
  std::string all_notes;
  for (const auto& [what, count] : other_types) {
    all_notes += "; " + checkpoint.notes.emplace_back(
                            fmt::format("left out {} tensor{} with {}", count, count == 1 ? "" : "s", what));
  }
  if (checkpoint.matrices.empty()) throw support::InputError(path, 0, "no BF16 or F32 matrix" + all_notes);
  sort_and_refuse_repeats(checkpoint.matrices, path);
  checkpoint.name = name_of(path);
  return checkpoint;
}

Workload workload_of_checkpoint(Checkpoint& checkpoint) {
  std::vector<Group> groups = group_by_role(checkpoint);
  leave_out_unnumbered(groups, checkpoint.notes);
  Workload workload{.name = checkpoint.name, .loads = workload_of_shapes({}).loads};
  for (Group& group : groups) {
    const auto namesakes = std::ranges::count_if(
        groups, [&](const Group& other) { return other.role.short_name == group.role.short_name; });
    // Otherwise the layer keeps the name of its first tensor, which no other has.
    if (namesakes == 1) group.layer.name = group.role.short_name;
    const std::int64_t depth = std::ssize(group.model_layers);
    group.layer.count = std::min(std::ssize(group.layer.sources) / depth, kMaxRepeats);
    workload.depth = std::min(std::max(depth, workload.depth), kMaxRepeats);
    workload.layers.push_back(std::move(group.layer));
  }
  return workload;
}

}  // namespace thinmm::reference
