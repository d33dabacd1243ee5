#include "reference/checkpoint.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <string_view>
#include <utility>

#include "reference/safetensors.hpp"
#include "reference/tensor_names.hpp"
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

// Some models ship their weights twice, so Hugging Face's standard names come first, in transformers' order.
std::vector<TensorEntry> read_folder(const fs::path& folder) {
  std::error_code error;
  if (const fs::path file = folder / "model.safetensors"; fs::exists(file, error)) return read_safetensors(file);
  if (const fs::path index = folder / "model.safetensors.index.json"; fs::exists(index, error))
    return read_index(index);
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

struct Group {
  Role role;
  Layer layer;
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
  }
  return groups;
}

void leave_out_unnumbered(std::vector<Group>& groups, std::vector<std::string>& notes) {
  std::erase_if(groups, [&](const Group& group) {
    if (!group.role.model_layer.empty()) return false;
    notes.push_back(group.layer.name + " is outside the numbered layers and was left out; --tensor chooses it");
    return true;
  });
}

bool is_matrix_or_more(const TensorEntry& tensor) { return tensor.shape.size() >= 2 && tensor.bytes > 0; }

// Empty for a matrix that can be served.
std::string why_left_out(const TensorEntry& tensor, bool any_name) {
  if (tensor.shape.size() > 2) return "more than two dimensions";
  if (tensor.dtype != format_name(Dtype::kBf16) && tensor.dtype != format_name(Dtype::kF32))
    return "the type " + tensor.dtype;
  return any_name || may_be_projection(tensor.name) ? "" : "the name of a scale, a bias or a norm";
}

// Whatever their type, so that a quantised model has them too.
bool has_numbered_layers(const std::vector<TensorEntry>& tensors) {
  std::set<std::string> numbers;
  for (const TensorEntry& tensor : tensors) numbers.insert(role_of(tensor.name).model_layer);
  numbers.erase("");
  return numbers.size() > 1;
}

void note_transposed(Checkpoint& checkpoint) {
  const auto found = std::ranges::find_if(checkpoint.matrices, [](const Layer& matrix) {
    return widens_in_conv1d_models(matrix.name) && matrix.n < matrix.k;
  });
  if (found == checkpoint.matrices.end()) return;
  checkpoint.notes.push_back(found->name +
                             " and its like are Conv1D weights, which are stored transposed: they are taken as stored, "
                             "so N and K are the model's K and N");
}

std::string no_projection(const Checkpoint& checkpoint) {
  std::string text = "no projection of a type that thinmm serves: it has no BF16 or F32 matrix";
  if (!checkpoint.matrices.empty()) text += " in its layers";
  for (const std::string& note : checkpoint.notes) text += "; " + note;
  return text;
}

}  // namespace

// Hugging Face's cache keeps a model in models--OWNER--NAME/snapshots/HASH.
std::string name_of_model(const std::string& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  for (fs::path folder = whole; folder.has_relative_path(); folder = folder.parent_path()) {
    constexpr std::string_view kPrefix = "models--";
    std::string model = folder.parent_path().filename();
    if (folder.filename() != "snapshots" || !model.starts_with(kPrefix)) continue;
    model.erase(0, kPrefix.size());
    const std::size_t dashes = model.find("--");
    return dashes == std::string::npos ? model : model.replace(dashes, 2, "/");
  }
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

Checkpoint open_checkpoint(const std::string& path, const std::vector<std::string>& patterns) {
  std::vector<TensorEntry> tensors = select(read_tensors(path), patterns, path);
  std::erase_if(tensors, std::not_fn(is_matrix_or_more));
  // Whoever chooses nothing else means them.
  const bool any_name = !patterns.empty() && std::ranges::none_of(tensors, may_be_projection, &TensorEntry::name);
  Checkpoint checkpoint{.name = name_of_model(path), .numbered = has_numbered_layers(tensors)};
  std::map<std::string, std::pair<std::size_t, std::string>> left_out;  // how many, and the first
  for (const TensorEntry& tensor : tensors) {
    if (const std::string why = why_left_out(tensor, any_name); why.empty()) {
      checkpoint.matrices.push_back(layer_of(tensor));
    } else {
      checkpoint.others.push_back(tensor);
      ++left_out.try_emplace(why, 0, tensor.name).first->second.first;
    }
  }
  for (const auto& [why, these] : left_out) {
    const auto& [count, first] = these;
    checkpoint.notes.push_back(fmt::format("left out {} tensor{} with {} ({}{})", count, count == 1 ? "" : "s", why,
                                           first, count == 1 ? "" : " and others"));
  }
  if (checkpoint.matrices.empty()) throw support::InputError(path, 0, no_projection(checkpoint));
  sort_and_refuse_repeats(checkpoint.matrices, path);
  note_transposed(checkpoint);
  return checkpoint;
}

Workload workload_of_checkpoint(Checkpoint& checkpoint) {
  std::vector<Group> groups = group_by_role(checkpoint);
  if (checkpoint.numbered) leave_out_unnumbered(groups, checkpoint.notes);
  if (groups.empty()) throw support::InputError(checkpoint.name, 0, no_projection(checkpoint));
  Workload workload{.name = checkpoint.name, .loads = workload_of_shapes({}).loads, .depth = 0};
  for (const Group& group : groups) {
    std::set<std::string> model_layers;
    for (const TensorSource& source : group.layer.sources) model_layers.insert(role_of(source.tensor).model_layer);
    workload.depth = std::gcd(std::gcd(workload.depth, std::ssize(model_layers)), std::ssize(group.layer.sources));
  }
  for (Group& group : groups) {
    const auto namesakes = std::ranges::count_if(
        groups, [&](const Group& other) { return other.role.short_name == group.role.short_name; });
    // Otherwise the layer keeps the name of its first tensor, which no other has.
    if (namesakes == 1) group.layer.name = group.role.short_name;
    group.layer.count = std::ssize(group.layer.sources) / workload.depth;
    workload.layers.push_back(std::move(group.layer));
  }
  return workload;
}

}  // namespace thinmm::reference
