#include "cli/weights_info.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/terminal.hpp"
#include "harness/client/worker.hpp"
#include "reference/case.hpp"
#include "reference/checkpoint.hpp"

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

void print_total(const json& matrices) {
  constexpr double kMebibyte = 1U << 20U;
  double original = 0;
  double stored = 0;
  std::size_t packed = 0;
  for (const json& facts : matrices) {
    original += facts["original_bytes"].get<double>();
    stored += facts["stored_bytes"].get<double>();
    if (facts["format"] != "plain") ++packed;
  }
  say("\n{} of {} matrices pack: {:.1f} MiB become {:.1f} MiB ({:.1f}%)\n", packed, matrices.size(),
      original / kMebibyte, stored / kMebibyte, 100 * stored / original);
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
  print_total(matrices);
  return matrices;
}

}  // namespace thinmm::cli
