#include "cli/run_options.hpp"

#include <fmt/core.h>

#include "cli/command.hpp"
#include "cli/values.hpp"
#include "reference/checkpoint.hpp"
#include "reference/input_error.hpp"

namespace thinmm::cli {

void CommonOptions::declare(Arguments& arguments) {
  declare_device(arguments);
  std::string names;
  for (const std::string& name : reference::builtin_workload_names()) names += name + ", ";
  arguments.text("--workload", "NAME|FILE", workload_, names + "or a TOML file (default: muse)");
  arguments.repeated("--shape", "NxK[:f32]", shapes_, "A weight matrix, in place of a workload; repeatable");
  arguments.text("--weights", "PATH", given_.weights,
                 "Real weights, in place of a workload: a .safetensors file, its index or a model folder");
  arguments.repeated("--tensor", "PATTERN", given_.tensors, "With --weights, only tensors of such names; repeatable");
  arguments.custom(
      "--m", "LIST", [this](const std::string& list) { given_.token_counts = reference::parse_token_counts(list); },
      "Token counts, such as 1,8,30-34");
  arguments.custom(
      "--seed", "N", [this](const std::string& word) { given_.seed = parse_seed("--seed", word); },
      "Seed of all data (default: 1)");
}

void CommonOptions::declare_device(Arguments& arguments) {
  arguments.choice("--device", {"auto", "cuda", "host"}, device_, "Where kernels run");
}

void CommonOptions::declare_candidate(Arguments& arguments) {
  arguments.text("--candidate", "FILE", given_.candidate,
                 "A shared library, or a .cu, .cpp, .c or .py file (default: libthinmm)");
}

RunOptions CommonOptions::read_inputs() const {
  if (!shapes_.empty() && !workload_.empty()) throw reference::InputError("give --workload or --shape, not both");
  if (!given_.weights.empty() && !(shapes_.empty() && workload_.empty())) {
    throw reference::InputError("--weights brings its own workload: give no --workload or --shape with it");
  }
  if (given_.weights.empty() && !given_.tensors.empty()) throw reference::InputError("--tensor needs --weights");
  RunOptions options = given_;
  options.workload = shapes_.empty() ? reference::load_workload(workload_.empty() ? "muse" : workload_)
                                     : reference::workload_of_shapes(shapes_);
  if (!given_.weights.empty()) {
    reference::Checkpoint checkpoint = reference::open_checkpoint(given_.weights, given_.tensors);
    options.workload = reference::workload_of_checkpoint(checkpoint);
    for (const std::string& note : checkpoint.notes) fmt::print(stderr, "note: {}\n", note);
  }
  std::vector<std::int64_t> loads = options.token_counts;
  std::erase(loads, 0);
  if (!loads.empty()) options.workload.loads = loads;
  return options;
}

void CommonOptions::choose_device(RunOptions& options, const std::string& gpu_option) const {
  options.device_name = "host";
  if (device_ == "host") {
    options.why_host = "--device host";
    return;
  }
  options.why_host = "no probe yet";
  if (device_ == "cuda") throw NoGpuError("no usable GPU: " + options.why_host);
  // A runner with a broken driver must not pass a job that was meant for its GPU.
  const std::string cause = options.candidate.empty() ? gpu_option : "--candidate";
  if (!cause.empty()) {
    throw NoGpuError(fmt::format("no usable GPU: {}. With {}, the host is used only if you give --device host",
                                 options.why_host, cause));
  }
}

}  // namespace thinmm::cli
