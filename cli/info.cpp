#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/model_info.hpp"
#include "cli/routes_info.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "cli/weights_info.hpp"
#include "reference/matrix.hpp"
#include "support/files.hpp"
#include "support/json_text.hpp"

namespace thinmm::cli {
namespace {

constexpr int kInfoVersion = 1;

nlohmann::json show_machine(const RunOptions& options) {
  say("thinmm    {}, built {} CUDA\n", THINMM_VERSION, THINMM_WITH_CUDA ? "with" : "without");
  say("library   {}\n", options.candidate_file.path);
  say("device    {}\n", options.on_gpu ? options.device_name : fmt::format("host ({})", options.why_host));
  return {{"format", "thinmm-info"},
          {"version", kInfoVersion},
          {"thinmm", THINMM_VERSION},
          {"built_with_cuda", THINMM_WITH_CUDA != 0},
          {"library", options.candidate_file.path},
          {"device", options.on_gpu ? "cuda" : "host"},
          {"device_name", options.device_name}};
}

nlohmann::json show_layer(const reference::Layer& layer, std::size_t name_width) {
  const double mebibytes =
      static_cast<double>(weights_of(layer, 0).stored_rows() * layer.k * size_of(layer.dtype)) / (1U << 20U);
  nlohmann::json json = {
      {"name", layer.name}, {"n", layer.n}, {"k", layer.k}, {"dtype", dtype_name(layer.dtype)}, {"count", layer.count}};
  std::string remark;
  if (layer.slice) {
    remark = fmt::format("  the first {} rows up to M = {}", layer.slice->rows, layer.slice->up_to_m);
    json["slice"] = {{"rows", layer.slice->rows}, {"up_to_m", layer.slice->up_to_m}};
  }
  if (const std::optional<reference::Experts>& experts = layer.experts) {
    remark = fmt::format("  {}, {} routing", describe(*experts, layer.k), name_of(layer.routing));
    json["experts"] = {{"count", experts->count},
                       {"inner", experts->inner},
                       {"top_k", experts->top_k},
                       {"activation", name_of(experts->activation)},
                       {"routing", name_of(layer.routing)}};
  }
  say("{:<{}}{:>8}{:>8}{:>7}{:>7}{:>9.1f}{}\n", layer.name, name_width, layer.n, layer.k, dtype_name(layer.dtype),
      layer.count, mebibytes, remark);
  return json;
}

nlohmann::json show_workload(const reference::Workload& workload) {
  say("workload  {}, {} deep, at M = {}\n\n", workload.name, workload.depth, fmt::join(workload.loads, ", "));

  std::size_t name_width = 8;
  for (const reference::Layer& layer : workload.layers) name_width = std::max(name_width, layer.name.size());
  say("{:<{}}{:>8}{:>8}{:>7}{:>7}{:>9}\n", "layer", name_width, "N", "K", "dtype", "count", "MiB");
  nlohmann::json json = {{"name", workload.name}, {"depth", workload.depth}, {"loads", workload.loads}};
  for (const reference::Layer& layer : workload.layers) json["layers"].push_back(show_layer(layer, name_width));
  return json;
}

class InfoCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    common_.declare(arguments);
    arguments.flag("--routes", routes_, "Show the route that each layer takes at each M, and why");
    arguments.output_file("--json", json_, "Write the same as JSON");
  }

  Exit run() override {
    RunOptions options = common_.read_inputs_to_show();
    if (routes_) require_runnable(options);
    common_.choose_device(options);
    nlohmann::json info = show_machine(options);
    if (options.model) {
      info["model"] = show_model(*options.model);
      info["memory"] = show_serving_memory(options.model->parts);
    } else {
      info["workload"] = show_workload(options.workload);
    }
    if (!options.weights.empty()) info.update(show_weights(options));
    if (routes_) info["routes"] = show_routes(options);
    if (!json_.empty()) {
      support::write_file_whole(json_, support::json_text(info));
    }
    return Exit::kPassed;
  }

 private:
  CommonOptions common_;
  bool routes_ = false;
  std::string json_;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace thinmm::cli
