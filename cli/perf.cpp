#include <fmt/core.h>

#include <filesystem>
#include <random>
#include <string_view>

#include "cli/report/render.hpp"
#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "perf/stage/fit_floors.hpp"
#include "perf/stage/stage.hpp"
#include "perf/stage/worker_sampler.hpp"
#include "reference/model/serving.hpp"
#include "reference/operation.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/stopwatch.hpp"
#include "thinmm/thinmm.h"

namespace thinmm::cli {
namespace {

using support::InputError;

constexpr double kDefaultHostSeconds = 1;

// The host would take minutes over a large workload's larger loads.
std::vector<std::int64_t> loads_for_host(const reference::Workload& workload) {
  constexpr double kMostProducts = 1.5e9;
  std::vector<std::int64_t> loads;
  double products = 0;
  for (const std::int64_t m : workload.loads) {
    for (const reference::Layer& layer : workload.layers) products += work_of(layer, m).products;
    if (!loads.empty() && products > kMostProducts) break;
    loads.push_back(m);
  }
  return loads;
}

std::uint32_t flags_of(std::string_view plan) {
  std::uint32_t flags = 0;
  if (plan.starts_with("compact")) flags |= THINMM_COMPACT;
  if (plan.ends_with("invariant")) flags |= THINMM_BATCH_INVARIANT;
  return flags;
}

class PerfStage final : public Stage {
 public:
  explicit PerfStage(bool alone) : alone_(alone) {}

  [[nodiscard]] std::string name() const override { return "perf"; }
  [[nodiscard]] bool runs_cases() const override { return false; }

  void declare(Arguments& arguments) override {
    arguments.text("--baseline", "stock|tuned|compact|FILE", options_.baseline,
                   "PyTorch's cuBLAS calls, the best searched cuBLASLt, our compact plans, or another candidate");
    arguments.choice("--mode", perf::mode_names(), mode_,
                     "L2 emptied or left warm, or a whole decode step in one graph");
    arguments.text("--floors", "FILE", floors_file_, "Least speedups, or 'none' (default: ours, for libthinmm only)");
    arguments.number("--min-speedup", 0.001, 1000, options_.min_speedup, "A floor for the score, in place of ours");
    arguments.flag("--sweep", options_.sweep,
                   "Also time every M from 1 to 257, 512, 1000, 4096, and fresh M up to 8192");
    arguments.flag("--profile", options_.profile, "List each graph's kernels, in a pass of its own");
    arguments.duration("--sample-time", seconds_,
                       "How long to sample, or three times that while a floor is undecided (default: 4s; host: 1s)");
    arguments.number("--replay-overhead", 0, 1000, options_.replay_cost_us,
                     "A replay's fixed cost in microseconds, in place of the measured one");
    arguments.integer("--flush-mib", 0, 16384, flush_mib_, "What is read to empty L2; 0 sizes it from the card's L2");
    arguments.flag("--warm-code", warm_code_, "Empty only L2, and leave the instruction caches as they are");
    arguments.choice("--distribution", perf::distribution_names(), options_.distribution,
                     "Of the generated weights that are timed");
    arguments.choice("--plan", perf::plan_names(), plan_,
                     "The flag that the candidate's plans get (default: none; with --model, libthinmm's are compact)");
    arguments.choice("--baseline-plan", perf::plan_names(), baseline_plan_,
                     "Likewise for a baseline's file, such as an earlier libthinmm (default: none)");
  }

  void read_inputs(const RunOptions& run) override {
    options_.mode = perf::parse_mode(mode_);
    if (run.model && run.candidate.empty()) options_.plan = "compact";
    if (!plan_.empty()) options_.plan = plan_;
    if (run.model && options_.mode == perf::Mode::kStep)
      throw InputError("--model adds up the times of single layers, and takes no --mode step");
    if (run.token_counts == std::vector<std::int64_t>{0}) throw InputError("--m 0 leaves nothing to time");
    if (options_.sweep && options_.mode == perf::Mode::kStep)
      throw InputError("--sweep times single layers, not --mode step");
    if (has_checkpoint(run) && options_.distribution != "normal")
      throw InputError("give --weights or --distribution, not both");
    if (options_.plan != "default" && run.candidate.ends_with(".py"))
      throw InputError("a Python candidate takes no flags, so --plan does not apply");
    if (!baseline_plan_.empty() && (!has_baseline_file() || options_.baseline.ends_with(".py")))
      throw InputError("--baseline-plan needs --baseline with a shared library or its source");
    if (options_.baseline == "tuned" && !run.workload.expert_layers().empty())
      throw InputError("--baseline tuned searches cuBLASLt, which runs no experts; give --operation projection");
    if (has_baseline_file() && !std::filesystem::exists(options_.baseline)) {
      throw InputError(fmt::format("--baseline {} is neither stock, nor tuned, nor compact, nor a file",
                                   support::in_quotes(options_.baseline)));
    }
    if (has_floors_file()) {
      options_.floors = perf::parse_floors(support::read_text_file(floors_file_), floors_file_, run.workload);
      options_.floors_source = floors_file_;
    } else if (floors_file_.empty() && !options_.min_speedup && run.candidate.empty() && !options_.replay_cost_us) {
      options_.floors = perf::builtin_floors(run.workload);
      options_.floors_source = perf::kBuiltInFloors;
    }
  }

  [[nodiscard]] std::string gpu_option() const override {
    if (has_floors_file()) return "--floors";
    if (options_.min_speedup) return "--min-speedup";
    return options_.baseline == "stock" ? "" : "--baseline";
  }

  void prepare(const RunOptions& run) override {
    options_.workload = run.workload;
    // Another candidate or baseline need not serve the layers that are left.
    if (run.whole_model && run.candidate.empty() && options_.baseline == "stock") add_rest_of_step(run);
    options_.sweep_seed = std::random_device()();
    if (!run.on_gpu) adapt_to_host(run);
    if (seconds_ > 0) options_.seconds = seconds_;
    fit_floors(options_, run.device_name);
    baseline_ = perf::resolve_baseline(options_.baseline, run.device());
    if (!alone_ && has_baseline_file()) require_baseline_to_load(run);
  }

  report::Verdict run(const RunOptions& run, report::Report& report) override {
    const support::Stopwatch watch;
    if (options_.workload.loads != run.workload.loads) {
      say("  the host times loads up to M={} only; --m chooses others\n", options_.workload.loads.back());
    }
    const perf::Setup setup{.mode = options_.mode,
                            .tuned = options_.baseline == "tuned",
                            .heavy_tails = options_.distribution == "student-t",
                            .candidate_flags = flags_of(options_.plan),
                            .baseline_flags = flags_of(options_.baseline == "compact" ? "compact" : baseline_plan_),
                            .flush = {.bytes = static_cast<std::size_t>(flush_mib_) << 20U, .code = !warm_code_},
                            .seed = run.seed};
    options_.weights = has_checkpoint(run) ? "the checkpoint's" : options_.distribution;
    if (options_.plan != "default") options_.weights += ", in " + options_.plan + " plans";
    if (!baseline_plan_.empty()) options_.weights += ", against " + baseline_plan_ + " plans";

    perf::Result& result = report.perf.emplace(measure(run, setup));
    result.seconds = watch.seconds();
    if (result.environment.weight_error) report.weight_error = result.environment.weight_error;
    const auto failed = [](const auto& section) { return section && section->verdict == report::Verdict::kFailed; };
    if (failed(report.check) || failed(report.fuzz))
      result.warnings.emplace_back("these are the timings of a kernel that failed an earlier stage");
    fmt::print("{}", report::render_terminal(result, use_colour()));
    if (alone_) report.not_covered.emplace_back("the checks and the fuzzer (thinmm gate runs them)");
    if (result.floors.empty()) report.not_covered.emplace_back("speed (no floor applied)");
    return result.verdict;
  }

 private:
  static bool has_checkpoint(const RunOptions& run) { return !run.workload.layers.front().sources.empty(); }
  [[nodiscard]] bool has_floors_file() const { return !floors_file_.empty() && floors_file_ != "none"; }
  [[nodiscard]] bool has_baseline_file() const {
    return options_.baseline != "stock" && !perf::is_libthinmm(options_.baseline);
  }

  void add_rest_of_step(const RunOptions& run) {
    perf::ModelStep& step = options_.model.emplace();
    for (const reference::Layer& layer : left_in_step(*run.model)) {
      const bool is_too_large = weights_of(layer, 0).stored_rows() * layer.k > reference::kMaxWeights;
      if (is_too_large || (layer.experts && !objection_to(*layer.experts, layer.k).empty())) {
        throw InputError(
            fmt::format("the gate cannot time the layer {}, which stays the engine's; --operation "
                        "projection times the others",
                        layer.name));
      }
      options_.workload.layers.push_back(layer);
      step.left.push_back(layer.name);
    }
    step.experts_estimated = run.on_gpu && !options_.workload.expert_layers().empty();
  }

  void adapt_to_host(const RunOptions& run) {
    if (options_.baseline == "tuned") throw InputError("--baseline tuned searches cuBLASLt, which needs a GPU");
    if (options_.profile) throw InputError("--profile traces GPU kernels, and this run is on the host");
    if (options_.mode == perf::Mode::kStep) require_small_step(run.workload);
    options_.host = true;
    options_.seconds = kDefaultHostSeconds;
    if (run.token_counts.empty()) options_.workload.loads = loads_for_host(options_.workload);
  }

  // Or the mistake would show only after the other stages have run.
  void require_baseline_to_load(const RunOptions& run) const {
    harness::WorkerOptions options = run.worker_options();
    options.candidates = {baseline_.path};
    try {
      harness::Worker(options).load(0);
    } catch (const harness::WorkerFailure& failure) {
      throw InputError(options_.baseline, 0, fmt::format("the baseline does not load: {}", failure.what()));
    }
  }

  static void require_small_step(const reference::Workload& workload) {
    constexpr double kMostWeights = 5e8;
    double weights = 0;
    for (const reference::Layer& layer : workload.layers) {
      weights += static_cast<double>(weights_of(layer, 0).stored_rows() * layer.k * layer.count * workload.depth);
    }
    if (weights <= kMostWeights) return;
    throw InputError(fmt::format("a step of {:.1f} billion weights needs a GPU; the host takes up to {:.1f}",
                                 weights / 1e9, kMostWeights / 1e9));
  }

  [[nodiscard]] perf::Result measure(const RunOptions& run, const perf::Setup& setup) const {
    const auto sampler = perf::make_worker_sampler(run.device(), options_.workload, run.candidate_file, baseline_,
                                                   setup, run.deadline_seconds);
    ProgressLine line;
    return perf::run_stage(*sampler, options_, [&](const std::string& message) { line.show(message); });
  }

  bool alone_;
  perf::StageOptions options_;
  harness::CandidateFile baseline_;
  std::string mode_ = "cold";
  std::string plan_;
  std::string baseline_plan_;
  std::string floors_file_;
  double seconds_ = 0;
  std::int64_t flush_mib_ = 0;
  bool warm_code_ = false;
};

}  // namespace

std::unique_ptr<Stage> make_perf_stage(bool alone) { return std::make_unique<PerfStage>(alone); }

}  // namespace thinmm::cli
