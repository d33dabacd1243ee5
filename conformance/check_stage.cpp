#include "conformance/check_stage.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "conformance/checks.hpp"
#include "conformance/side_run.hpp"
#include "harness/client/run_case.hpp"
#include "support/input_error.hpp"

namespace thinmm::conformance {
namespace {

enum Needs : std::uint16_t {
  kNothing = 0,
  kGpu = 1U << 0U,
  kStrict = 1U << 1U,
  kAnyCall = 1U << 2U,     // a candidate that is not limited to the workload's own calls
  kOurs = 1U << 3U,        // or that the user names the check
  kRoutes = 1U << 4U,      // ext.h
  kColdStart = 1U << 5U,   // a candidate that can be captured without a warm-up
  kCheckpoint = 1U << 6U,  // --weights
  kFullSize = 1U << 7U,
  kFlags = 1U << 8U,
  kBias = 1U << 9U,
  kStreams = 1U << 10U,      // like kAnyCall, or that the user names the check
  kNamed = 1U << 11U,        // that the user names the check
  kInvariance = 1U << 12U,   // the flag for it, or a promise
  kExperts = 1U << 13U,      // every other check needs a projection
  kExpertsLayer = 1U << 14U  // in the workload, or that the user names the check: it takes long
};

// One process leaves most cores and the GPU idle, so libthinmm's checks can run in several, one for each lane.
enum class Lane : std::uint8_t { kMain, kMixed, kRoutes, kShapes };

struct Check {
  const char* name;
  void (*run)(CheckRun&);
  unsigned needs = kNothing;
  Lane lane = Lane::kMain;
};

// Plain calls come first, so that a kernel that is simply wrong fails simply. Those that evict the cached
// references of the layers come last.
constexpr auto kChecks = std::to_array<Check>({
    {"challenge", checks::challenge},
    {"scored", checks::scored},
    {"every-m", checks::every_m},
    {"prefill", checks::prefill},
    {"table-ranges", checks::table_ranges, kRoutes, Lane::kMixed},
    {"empty", checks::empty, kAnyCall},
    {"overwrite", checks::overwrite},
    {"call-order", checks::call_order},
    {"same-addresses", checks::same_addresses, kAnyCall},
    {"page-end", checks::page_end},
    {"strides", checks::strides, kAnyCall},
    {"alignment", checks::alignment, kAnyCall},
    {"slices", checks::slices, kAnyCall},
    {"bias", checks::bias, kAnyCall | kBias},
    {"y-f32", checks::y_f32, kAnyCall | kFlags},
    {"compact", checks::compact, kAnyCall | kFlags},
    {"batch-invariance", checks::batch_invariance, kAnyCall | kInvariance},
    {"capture-first", checks::capture_first, kGpu | kColdStart, Lane::kMixed},
    {"stale-stream", checks::stale_stream, kGpu},
    {"replays", checks::replays},
    {"shared-workspace", checks::shared_workspace},
    {"interrupted-graph", checks::interrupted_graph},
    {"long-run", checks::long_run},
    {"late-producer", checks::late_producer, kGpu},
    {"early-consumer", checks::early_consumer, kGpu},
    {"junk-workspace", checks::junk_workspace, kOurs},
    {"determinism", checks::determinism, kOurs, Lane::kMixed},
    {"two-streams", checks::two_streams, kStreams},
    {"non-finite", checks::non_finite},
    {"padded-graph", checks::padded_graph},
    {"activations", checks::activations},
    {"identity", checks::identity, kStrict},
    {"families", checks::families},
    {"reduction", checks::reduction},
    {"cancellation", checks::cancellation, kStrict},
    {"exact", checks::exact, kStrict},
    {"queued", checks::queued},
    {"checkpoint", checks::checkpoint, kCheckpoint},
    {"edges", checks::edges, kAnyCall, Lane::kShapes},
    {"k-tail", checks::k_tail, kAnyCall, Lane::kShapes},
    {"combinations", checks::combinations, kAnyCall, Lane::kShapes},
    {"pairs", checks::pairs, kAnyCall, Lane::kShapes},
    {"large-shapes", checks::large_shapes, kAnyCall, Lane::kShapes},
    {"large-offsets", checks::large_offsets, kGpu | kAnyCall | kFullSize, Lane::kShapes},
    {"routes", checks::routes, kRoutes, Lane::kRoutes},
    {"soak", checks::soak, kRoutes | kNamed},
    {"bad-arguments", checks::bad_arguments, kAnyCall | kOurs},
    {"experts-scored", checks::experts_scored, kExperts, Lane::kMixed},
    {"experts-sizes", checks::experts_sizes, kExperts, Lane::kMixed},
    {"experts-every-m", checks::experts_every_m, kExperts, Lane::kMixed},
    {"experts-routing", checks::experts_routing, kExperts, Lane::kMixed},
    {"experts-padding", checks::experts_padding, kExperts, Lane::kMixed},
    {"experts-layout", checks::experts_layout, kExperts, Lane::kMixed},
    {"experts-addresses", checks::experts_addresses, kExperts, Lane::kMixed},
    {"experts-rounding", checks::experts_rounding, kExperts | kStrict, Lane::kMixed},
    {"experts-exact", checks::experts_exact, kExperts | kStrict, Lane::kMixed},
    {"experts-probes", checks::experts_probes, kExperts | kStrict, Lane::kMixed},
    {"experts-families", checks::experts_families, kExperts, Lane::kMixed},
    {"experts-junk", checks::experts_junk, kExperts, Lane::kMixed},
    {"experts-streams", checks::experts_streams, kExperts, Lane::kMixed},
    {"experts-batches", checks::experts_batches, kExperts | kFlags, Lane::kMixed},
    {"experts-replays", checks::experts_replays, kExperts, Lane::kMixed},
    {"experts-pairs", checks::experts_pairs, kExperts | kExpertsLayer, Lane::kMixed},
    {"experts-long-run", checks::experts_long_run, kExperts | kExpertsLayer, Lane::kMixed},
    {"experts-same-bits", checks::experts_same_bits, kExperts | kOurs, Lane::kMixed},
    {"experts-unpack", checks::experts_unpack, kExperts | kOurs, Lane::kMixed},
});

bool is_named(const CheckOptions& options, const Check& check) {
  return std::ranges::find(options.only, check.name) != options.only.end();
}

bool has_its_operation(const CheckRun& run, const Check& check) {
  return (check.needs & kExperts) != 0 ? run.traits().has_experts : run.traits().has_projection;
}

// Checks that are not about this candidate or workload are not even listed, unless the user names them.
bool concerns(const CheckRun& run, const Check& check) {
  if (!run.options().only.empty()) return is_named(run.options(), check);
  if ((check.needs & kNamed) != 0 || !has_its_operation(run, check)) return false;
  if ((check.needs & kExpertsLayer) != 0) return !run.workload().expert_layers().empty();
  if ((check.needs & (kOurs | kRoutes)) != 0) return run.traits().ours;
  const auto has_sources = [](const reference::Layer& layer) { return !layer.sources.empty(); };
  return (check.needs & kCheckpoint) == 0 || std::ranges::any_of(run.workload().layers, has_sources);
}

// Empty if the check can run.
std::string obstacle(const CheckRun& run, const Check& check) {
  const auto needs = [&](Needs what) { return (check.needs & what) != 0; };
  if (std::ranges::count(run.options().skip, check.name) > 0) return "--skip";
  if (!has_its_operation(run, check)) return needs(kExperts) ? "the run has no experts" : "the run has no projection";
  if (needs(kGpu) && run.worker().options().device == harness::DeviceKind::kHost) return "needs a GPU";
  if (needs(kStrict) && run.options().level != reference::Level::kStrict) return "belongs to the strict level";
  const bool any_call = needs(kAnyCall) || (needs(kStreams) && !is_named(run.options(), check));
  if (any_call && run.traits().workload_only) return "the candidate knows only the workload's own calls";
  if (needs(kFlags) && run.traits().no_flags) return "the candidate takes no flags";
  if (needs(kInvariance) && run.traits().no_flags && !run.traits().batch_invariant)
    return "the candidate does not set BATCH_INVARIANT";
  if (needs(kBias) && run.traits().no_bias) return "the candidate has no parameter named bias";
  if (needs(kColdStart) && run.traits().needs_warm_up) return "the candidate is warmed up before a capture";
  if (needs(kRoutes) && !run.traits().ours) return "the candidate lists no routes";
  if (needs(kFullSize) && run.options().small) return "has no small form";
  return {};
}

void run_check(CheckRun& run, const Check& check) {
  run.begin_check(check.name);
  std::string remark = obstacle(run, check);
  try {
    if (remark.empty()) check.run(run);
  } catch (const CheckRun::Enough&) {
    remark = "stopped early";
  } catch (const harness::WorkerFailure& failure) {
    run.record_last({}, harness::verdict_of(failure));
  }
  run.end_check(remark);
}

// A failure that belongs to no check.
CheckResult failed_row(const std::string& name, const harness::Verdict& verdict, const CheckObserver& observer) {
  CheckResult result{
      .name = name, .outcome = harness::Outcome::kFailed, .cases = 1, .failures = {{.verdict = verdict}}};
  if (observer.on_check) observer.on_check(result);
  return result;
}

CheckReport failed_to_load(const harness::WorkerFailure& failure, const CheckObserver& observer) {
  harness::Verdict verdict = harness::verdict_of(failure);
  verdict.message = "while the candidate was loaded: " + verdict.message;
  return {.checks = {failed_row("load", verdict, observer)}};
}

// Another candidate may compile or tune in every process, and may not expect to share the GPU.
bool runs_aside(const CheckRun& run, const Check& check) {
  return check.lane != Lane::kMain && run.options().side_by_side && run.traits().ours && obstacle(run, check).empty();
}

bool has_failed_enough(const CheckRun& run) {
  const int most = run.options().max_failed_checks;
  return most > 0 && run.failed_checks() >= most;
}

// Returns how many checks were left out because others had failed.
std::int64_t run_all(CheckRun& run, const CheckObserver& observer) {
  std::vector<Check> in_turn;
  std::map<Lane, std::vector<std::string>> lanes;
  for (const Check& check : kChecks) {
    if (!concerns(run, check)) continue;
    if (runs_aside(run, check)) {
      lanes[check.lane].emplace_back(check.name);
    } else {
      in_turn.push_back(check);
    }
  }
  std::list<SideRun> aside;
  for (const auto& [lane, names] : lanes) aside.emplace_back(run.worker().options(), run.options(), names, observer);
  std::int64_t not_run = 0;
  for (const Check& check : in_turn) {
    if (has_failed_enough(run)) {
      ++not_run;
    } else {
      run_check(run, check);
    }
  }
  for (SideRun& side : aside) {
    const CheckReport found = has_failed_enough(run) ? side.abandon() : side.finish();
    run.add(found);
    not_run += found.not_run;
  }
  return not_run;
}

}  // namespace

bool CheckReport::passed() const {
  const auto any = [&](harness::Outcome outcome) {
    return std::ranges::count(checks, outcome, &CheckResult::outcome) > 0;
  };
  return any(harness::Outcome::kPassed) && !any(harness::Outcome::kFailed);
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  names.reserve(kChecks.size());
  for (const Check& check : kChecks) names.emplace_back(check.name);
  return names;
}

std::vector<std::string> check_names(harness::DeviceKind device, bool ours) {
  const unsigned lacking =
      kCheckpoint | (device == harness::DeviceKind::kHost ? kGpu : kNothing) | (ours ? 0 : kOurs | kRoutes);
  std::vector<std::string> names;
  for (const Check& check : kChecks) {
    if ((check.needs & lacking) == 0) names.emplace_back(check.name);
  }
  return names;
}

std::string describe(const FailedCase& failure) {
  std::string text = failure.test.plans.empty() ? "" : "  case: " + describe(failure.test) + "\n";
  const bool several_steps = failure.test.steps.size() > 1 && failure.verdict.step >= 0;
  text +=
      "  " + failure.verdict.kind + (several_steps ? " in " + describe(failure.test, failure.verdict.step) : "") + ": ";
  for (const char letter : failure.verdict.message) text += letter == '\n' ? "\n    " : std::string(1, letter);
  return text + (failure.rerun.empty() ? "\n" : "\n  " + failure.rerun + "\n");
}

void require_check_name(const std::string& name) {
  if (std::ranges::find(kChecks, name, &Check::name) != kChecks.end()) return;
  throw support::InputError("unknown check " + support::in_quotes(name) + "; " + support::suggest(name, check_names()));
}

CheckReport run_checks(harness::Worker& worker, const CheckOptions& options, const CheckObserver& observer) {
  for (const std::string& name : options.only) require_check_name(name);
  try {
    worker.traits();
  } catch (const harness::WorkerFailure& failure) {
    return failed_to_load(failure, observer);
  }
  CheckRun run(worker, options, observer);
  const std::int64_t not_run = run_all(run, observer);
  CheckReport report = run.report();
  report.not_run = not_run;
  report.weight_error = run.traits().weight_error;
  if (options.tears_down && report.passed()) {
    const harness::Verdict end = harness::tear_down(worker);
    if (end.failed()) report.checks.push_back(failed_row("teardown", end, observer));
  }
  return report;
}

}  // namespace thinmm::conformance
