#include "cli/weights_info.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "cli/model_info.hpp"
#include "cli/terminal.hpp"
#include "harness/client/worker.hpp"
#include "reference/case.hpp"
#include "reference/checkpoint.hpp"
#include "reference/model/architectures.hpp"
#include "reference/model/stored_parts.hpp"
#include "support/input_error.hpp"
#include "support/text.hpp"

namespace thinmm::cli {
namespace {

using nlohmann::json;

constexpr double kSecondsPerMatrix = 600;  // gigabytes may have to come from a slow disk

json facts_of(harness::Worker& worker, const reference::Layer& matrix) {
  json facts = worker.request("weight-facts", reference::weights_of(matrix, 0), kSecondsPerMatrix);
  facts.update({{"name", matrix.name}, {"n", matrix.n}, {"k", matrix.k}, {"dtype", dtype_name(matrix.dtype)}});
  facts["bits_per_weight"] = 8 * facts["stored_bytes"].get<double>() / static_cast<double>(matrix.n * matrix.k);
  return facts;
}

void print_matrix(const json& facts, std::size_t name_width) {
  const auto text = [&](const char* key) { return facts[key].get<std::string>(); };
  const auto count = [&](const char* key) { return facts[key].get<std::int64_t>(); };
  say("{:<{}}{:>8}{:>8}{:>8}{:>13.2f}{:>10}{:>9}  {}\n", text("name"), name_width, count("n"), count("k"),
      text("format"), facts["bits_per_weight"].get<double>(), count("escapes"), count("spilled"), text("route"));
  if (text("format") == "plain") say("  {}\n", text("reason"));
}

// Only a whole model has one. A config that --model refuses is no reason to refuse the weights.
std::optional<reference::model::Model> model_beside(const RunOptions& options) {
  namespace fs = std::filesystem;
  const fs::path path = options.weights;
  const bool is_folder = fs::is_directory(path);
  const fs::path config = (is_folder ? path : path.parent_path()) / "config.json";
  const bool is_whole = is_folder || path.filename() == "model.safetensors" || path.extension() == ".json";
  if (!is_whole || !options.tensors.empty() || !fs::exists(config)) return std::nullopt;
  try {
    return reference::model::read_model(config, 1);
  } catch (const support::InputError& error) {
    fmt::print(stderr, "note: {}\n", support::one_line(error.what()));
    return std::nullopt;
  }
}

std::vector<reference::model::Part> parts_in_a_server(const RunOptions& options,
                                                      const reference::Checkpoint& checkpoint, const json& matrices) {
  std::vector<std::int64_t> escapes;
  for (const json& facts : matrices) escapes.push_back(facts["escapes"]);
  std::vector<reference::model::Part> by_name = reference::model::parts_by_name(checkpoint, escapes);
  std::optional<reference::model::Model> model = model_beside(options);
  if (!model) {
    say("Without a config that --model reads, the tensors' names have to tell what a server would pack.\n");
    return by_name;
  }
  leave_what_does_not_pack(model->parts, by_name);
  return model->parts;
}

}  // namespace

json show_weights(const RunOptions& options) {
  const reference::Checkpoint checkpoint = reference::open_checkpoint(options.weights, options.tensors);
  std::size_t name_width = 8;
  for (const reference::Layer& matrix : checkpoint.matrices) name_width = std::max(name_width, matrix.name.size());
  say("\n{:<{}}{:>8}{:>8}{:>8}{:>13}{:>10}{:>9}  {}\n", "matrix", name_width, "N", "K", "format", "bits/weight",
      "escapes", "spilled", "route at M = 1");

  harness::Worker worker(options.worker_options());
  json matrices = json::array();
  for (const reference::Layer& matrix : checkpoint.matrices) {
    matrices.push_back(facts_of(worker, matrix));
    print_matrix(matrices.back(), name_width);
  }
  const auto is_packed = [](const json& facts) { return facts["format"] != "plain"; };
  say("\n{} of {} matrices pack.\n", std::ranges::count_if(matrices, is_packed), matrices.size());
  return {{"weights", matrices}, {"memory", show_serving_memory(parts_in_a_server(options, checkpoint, matrices))}};
}

}  // namespace thinmm::cli
