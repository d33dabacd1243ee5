#include "cli/run_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "cli/command.hpp"
#include "cli/values.hpp"
#include "reference/checkpoint.hpp"
#include "reference/model/architectures.hpp"
#include "reference/model/serving.hpp"
#include "support/input_error.hpp"
#include "support/text.hpp"

namespace thinmm::cli {

void require_runnable(const RunOptions& options) {
  if (options.workload.layers.empty()) {
    throw support::InputError(fmt::format("the flag would pack nothing in a step of {}; thinmm info --model says why",
                                          support::in_quotes(options.workload.name)));
  }
  for (const reference::Layer& layer : options.workload.layers) {
    const std::int64_t weights = weights_of(layer, 0).stored_rows() * layer.k;
    if (weights <= reference::kMaxWeights) continue;
    throw support::InputError(fmt::format("the layer {} has {} weights, more than the limit of {}; give a larger --tp",
                                          layer.name, weights, reference::kMaxWeights));
  }
}

void CommonOptions::declare(Arguments& arguments) {
  declare_device(arguments);
  declare_workload(arguments);
  arguments.custom(
      "--m", "LIST", [this](const std::string& list) { given_.token_counts = reference::parse_token_counts(list); },
      "Token counts, such as 1,8,30-34");
  arguments.custom(
      "--seed", "N", [this](const std::string& word) { given_.seed = parse_seed("--seed", word); },
      "Seed of all data (default: 1)");
}

void CommonOptions::declare_workload(Arguments& arguments) {
  arguments.text(
      "--workload", "NAME|FILE", workload_,
      fmt::format("{}, or a TOML file (default: muse)", fmt::join(reference::builtin_workload_names(), ", ")));
  arguments.repeated("--shape", "NxK[:f32]", shapes_, "A weight matrix, in place of a workload; repeatable");
  arguments.text("--weights", "PATH", given_.weights,
                 "Real weights, in place of a workload: a .safetensors file, its index or a model folder");
  arguments.repeated("--tensor", "PATTERN", given_.tensors, "With --weights, only tensors of such names; repeatable");
  arguments.text("--model", "FOLDER|FILE", model_,
                 "A model's config.json, in place of a workload: the matrices that a server would pack");
  arguments.integer("--tp", 1, reference::model::kMaxRanks, ranks_,
                    "With --model, one of so many tensor-parallel ranks (default: 1)");
  arguments.choice("--operation", {"all", "projection", "experts"}, operation_,
                   "Only this kind of layer; with experts, the default workload is qwen3-30b-a3b");
}

void CommonOptions::declare_device(Arguments& arguments) {
  arguments.choice("--device", {"auto", "cuda", "host"}, device_, "Where kernels run");
}

void CommonOptions::declare_candidate(Arguments& arguments) {
  arguments.text("--candidate", "FILE", given_.candidate,
                 "A shared library, or a .cu, .cpp, .c or .py file (default: libthinmm)");
}

void CommonOptions::declare_deadline(Arguments& arguments) {
  arguments.duration("--deadline", given_.deadline_seconds,
                     "When a case, or loading or releasing a candidate, counts as hung (default: by its size)");
}

void CommonOptions::declare_checking(Arguments& arguments) {
  arguments.choice("--level", {"strict", "challenge"}, level_, "The error bounds; strict adds one on every element");
  arguments.text("--failures", "FOLDER", given_.rerun.folder, "Where failing cases are saved");
}

RunOptions CommonOptions::read_inputs() const {
  RunOptions options = read_inputs_to_show();
  require_runnable(options);
  return options;
}

RunOptions CommonOptions::read_inputs_to_show() const {
  if (!model_.empty() && !(shapes_.empty() && workload_.empty() && given_.weights.empty())) {
    throw support::InputError("--model brings its own workload: give no --workload, --shape or --weights with it");
  }
  if (model_.empty() && ranks_ != 0) throw support::InputError("--tp needs --model");
  if (!shapes_.empty() && !workload_.empty()) throw support::InputError("give --workload or --shape, not both");
  if (!given_.weights.empty() && !(shapes_.empty() && workload_.empty())) {
    throw support::InputError("--weights brings its own workload: give no --workload or --shape with it");
  }
  if (given_.weights.empty() && !given_.tensors.empty()) throw support::InputError("--tensor needs --weights");
  // Here too, or a misspelt name on a machine without a GPU would be reported as the lack of one.
  if (!given_.candidate.empty() && access(given_.candidate.c_str(), R_OK) != 0) {
    throw support::InputError(given_.candidate, 0, "cannot read it: " + std::generic_category().message(errno));
  }
  RunOptions options = given_;
  options.level = level_ == "strict" ? reference::Level::kStrict : reference::Level::kChallenge;
  read_workload(options);
  choose_operation(options);
  std::vector<std::int64_t> loads = options.token_counts;
  std::erase(loads, 0);
  if (!loads.empty()) options.workload.loads = loads;
  return options;
}

void CommonOptions::read_workload(RunOptions& options) const {
  std::vector<std::string> notes;
  if (!model_.empty()) {
    options.model = reference::model::read_model(model_, std::max<std::int64_t>(ranks_, 1));
    options.workload = workload_of(*options.model);
    notes = options.model->notes;
  } else if (!given_.weights.empty()) {
    reference::Checkpoint checkpoint = reference::open_checkpoint(given_.weights, given_.tensors);
    options.workload = reference::workload_of_checkpoint(checkpoint);
    notes = checkpoint.notes;
  } else if (!shapes_.empty()) {
    options.workload = reference::workload_of_shapes(shapes_);
  } else {
    const char* const usual = operation_ == "experts" ? "qwen3-30b-a3b" : "muse";
    options.workload = reference::load_workload(workload_.empty() ? usual : workload_);
  }
  for (const std::string& note : notes) fmt::print(stderr, "note: {}\n", support::one_line(note));
}

void CommonOptions::choose_operation(RunOptions& options) const {
  const bool is_dense_model = options.model && options.workload.expert_layers().empty();
  options.without_experts = operation_ == "projection" || !shapes_.empty() || !given_.weights.empty() || is_dense_model;
  options.whole_model = options.model && operation_ == "all";
  if (operation_ == "all") return;
  reference::Workload& workload = options.workload;
  workload.layers = operation_ == "experts" ? workload.expert_layers() : workload.projections();
  if (!workload.layers.empty()) return;
  throw support::InputError(
      fmt::format("--operation {}: the workload {} has no such layer", operation_, support::in_quotes(workload.name)));
}

void CommonOptions::choose_device(RunOptions& options, const std::string& gpu_option) const {
  const harness::GpuProbe gpu = device_ == "host" ? harness::GpuProbe{.reason = "--device host"} : harness::probe_gpu();
  if (!gpu.usable && device_ == "cuda") throw NoGpuError("no usable GPU: " + gpu.reason);
  // A runner with a broken driver must not pass a job that was meant for its GPU.
  const std::string cause = options.candidate.empty() ? gpu_option : "--candidate";
  if (!gpu.usable && device_ == "auto" && !cause.empty()) {
    throw NoGpuError(
        fmt::format("no usable GPU: {}. With {}, the host is used only if you give --device host", gpu.reason, cause));
  }
  options.on_gpu = gpu.usable;
  options.device_name = gpu.usable ? gpu.name : "host";
  options.why_host = gpu.reason;
  options.candidate_file = harness::resolve_candidate(options.candidate, options.device());
  options.rerun.program = program_invocation_name;
  options.rerun.options = rerun_options(options);
}

std::vector<std::string> CommonOptions::rerun_options(const RunOptions& options) const {
  std::vector<std::string> words;
  const auto add = [&words](const std::string& name, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {name, value});
  };
  add("--device", options.on_gpu ? "cuda" : "host");
  add("--candidate", options.candidate);
  if (options.deadline_seconds > 0) add("--deadline", fmt::format("{}s", options.deadline_seconds));
  if (options.workload.projections().empty()) add("--operation", "experts");
  if (operation_ == "projection") add("--operation", operation_);
  // A case names its own shapes, but a Python candidate is prepared with the whole workload.
  if (options.candidate.ends_with(".py")) {
    add("--workload", workload_);
    for (const std::string& shape : shapes_) add("--shape", shape);
    add("--weights", options.weights);
    add("--model", model_);
    if (ranks_ != 0) add("--tp", std::to_string(ranks_));
    for (const std::string& pattern : options.tensors) add("--tensor", pattern);
  }
  return words;
}

std::string RunOptions::where_it_ran() const {
  return on_gpu ? "on " + device_name : fmt::format("on the host; no GPU kernel ran ({})", why_host);
}

}  // namespace thinmm::cli
