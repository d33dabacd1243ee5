#include "cli/model_info.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/report/tables.hpp"
#include "cli/terminal.hpp"
#include "reference/model/serving.hpp"
#include "support/text.hpp"

namespace thinmm::cli {
namespace {

using reference::model::Part;

std::string mebibytes_of(std::int64_t bytes) { return fmt::format("{:.1f}", static_cast<double>(bytes) / (1U << 20U)); }

report::Row row_of(const Part& part) {
  const reference::Layer& layer = part.layer;
  const auto [before, after] = bytes_of(part);
  return {{layer.name, layer.experts ? describe(*layer.experts, layer.k) : fmt::format("{} x {}", layer.n, layer.k),
           std::to_string(layer.count), mebibytes_of(before), mebibytes_of(after),
           part.why_left.empty() ? "packed" : "left: " + part.why_left}};
}

nlohmann::json json_of(const Part& part) {
  const reference::Layer& layer = part.layer;
  const auto [before, after] = bytes_of(part);
  nlohmann::json json = {{"name", layer.name},
                         {"n", layer.n},
                         {"k", layer.k},
                         {"dtype", dtype_name(layer.dtype)},
                         {"count", layer.count},
                         {"in_step", part.in_step},
                         {"packed", part.why_left.empty()},
                         {"bytes_before", before},
                         {"bytes_after", after}};
  if (!part.why_left.empty()) json["reason"] = part.why_left;
  if (const std::optional<reference::Experts>& experts = layer.experts)
    json["experts"] = {{"count", experts->count}, {"inner", experts->inner}, {"top_k", experts->top_k}};
  return json;
}

}  // namespace

nlohmann::json show_model(const reference::model::Model& model) {
  say("model     {}, {}\n", support::one_line(model.name), support::one_line(model.architecture));
  report::Table table{model.ranks == 1 ? "Matrices" : fmt::format("Matrices of each of {} ranks", model.ranks),
                      {"layer", "N x K", "count", "MiB", "with the flag", ""},
                      "lrrrrl"};
  nlohmann::json json = {{"name", model.name}, {"architecture", model.architecture}, {"tp", model.ranks}};
  for (const Part& part : model.parts) {
    table.rows.push_back(row_of(part));
    json["layers"].push_back(json_of(part));
  }
  fmt::print("{}", report::plain_table(table, use_colour()));
  return json;
}

nlohmann::json show_serving_memory(const std::vector<Part>& parts) {
  const auto [whole, packed, matrices, expert_layers] = reference::model::memory_of(parts);
  say("\nThe flag packs {} linear layers{}, from {} to {} MiB.\n", matrices,
      expert_layers > 0 ? fmt::format(" and {} layers of experts", expert_layers) : "", mebibytes_of(packed.before),
      mebibytes_of(packed.after));
  say("In a server, all weights take {} MiB without it and {} MiB with it ({:.1f}%), which saves {} MiB on each "
      "rank.\n",
      mebibytes_of(whole.before), mebibytes_of(whole.after),
      100 * static_cast<double>(whole.after) / static_cast<double>(whole.before),
      mebibytes_of(whole.before - whole.after));
  return {{"bytes_before", whole.before},         {"bytes_after", whole.after},
          {"packed_bytes_before", packed.before}, {"packed_bytes_after", packed.after},
          {"packed_linear_layers", matrices},     {"packed_expert_layers", expert_layers}};
}

}  // namespace thinmm::cli
