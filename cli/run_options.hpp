// The options that check, perf, fuzz, gate, info and tune share, and the choice of device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "fuzz/saved_case.hpp"
#include "harness/client/candidate_file.hpp"
#include "harness/client/worker.hpp"
#include "reference/case.hpp"
#include "reference/model/part.hpp"
#include "reference/workload.hpp"

namespace thinmm::cli {

struct RunOptions {
  bool on_gpu = false;
  std::string device_name;                       // the card's, or "host"
  std::string why_host;                          // why no GPU is used
  std::string candidate;                         // as given; empty for our library
  std::string weights;                           // --weights; empty if not given
  std::vector<std::string> tensors;              // --tensor
  std::optional<reference::model::Model> model;  // --model
  reference::Workload workload;                  // with --m, its loads are those counts (0 left out)
  std::vector<std::int64_t> token_counts;        // --m; empty if not given
  std::uint64_t seed = 1;
  reference::Level level = reference::Level::kStrict;
  double deadline_seconds = 0;            // for one case; 0: by its size
  harness::CandidateFile candidate_file;  // compiled, if it was a source file
  fuzz::Rerun rerun;
  bool whole_model = false;      // --model without --operation
  bool without_experts = false;  // --operation projection, --shape, --weights or a dense model

  [[nodiscard]] harness::DeviceKind device() const {
    return on_gpu ? harness::DeviceKind::kCuda : harness::DeviceKind::kHost;
  }
  // For a worker with this one candidate.
  [[nodiscard]] harness::WorkerOptions worker_options() const {
    return {.device = device(),
            .candidates = {candidate_file.path},
            .workload = workload,
            .deadline_seconds = deadline_seconds,
            .without_experts = without_experts};
  }
  // The end of a run's last line: "on <card>", or on the host, that no GPU kernel ran and why.
  [[nodiscard]] std::string where_it_ran() const;
};

// Refuses a model that leaves nothing to run, or that has a layer which is too large for the gate.
void require_runnable(const RunOptions& options);

class CommonOptions {
 public:
  // --device, --workload, --shape, --weights, --tensor, --model, --tp, --operation, --m and --seed.
  void declare(Arguments& arguments);
  void declare_device(Arguments& arguments);
  void declare_workload(Arguments& arguments);
  void declare_candidate(Arguments& arguments);
  void declare_deadline(Arguments& arguments);
  // --level and --failures.
  void declare_checking(Arguments& arguments);

  // Reads the workload. The device is not chosen yet, so that bad input is reported on any machine.
  [[nodiscard]] RunOptions read_inputs() const;
  // The same for a command that may run no layer: a model may then have none that packs, or one past the limits.
  [[nodiscard]] RunOptions read_inputs_to_show() const;

  // Throws NoGpuError where there is none and --device cuda, a candidate or gpu_option (an option that the user gave
  // and that presumes a GPU, such as "--floors") calls for one. --device host overrides the last two.
  // Then finds the candidate, or compiles it for that device.
  void choose_device(RunOptions& options, const std::string& gpu_option = "") const;

 private:
  void read_workload(RunOptions& options) const;
  void choose_operation(RunOptions& options) const;
  [[nodiscard]] std::vector<std::string> rerun_options(const RunOptions& options) const;

  std::string device_ = "auto";
  std::string level_ = "strict";
  std::string workload_;
  std::string model_;
  std::int64_t ranks_ = 0;  // 0 if not given
  std::string operation_ = "all";
  std::vector<std::string> shapes_;
  RunOptions given_;
};

}  // namespace thinmm::cli
