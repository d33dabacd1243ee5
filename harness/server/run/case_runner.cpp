#include "harness/server/run/case_runner.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "harness/server/run/batch.hpp"
#include "harness/server/run/contract.hpp"
#include "harness/server/run/round_trip.hpp"
#include "harness/server/run/same_bits.hpp"
#include "support/hash.hpp"
#include "support/parallel.hpp"

namespace thinmm::harness {
namespace {

using reference::Op;
using reference::Step;
using reference::Weights;

constexpr std::int64_t kMaxVariants = 31;  // a prime, so that no period of a candidate's meets the same x
constexpr std::size_t kMaxBatch = 16;      // bounds the memory in use

// By rows, so that all cores share a prefill's output.
std::uint64_t hash_of(const reference::Matrix& y) {
  std::vector<std::uint64_t> rows(static_cast<std::size_t>(y.rows()));
  support::parallel_for(y.rows(), y.cols() / 3, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::string_view bytes(reinterpret_cast<const char*>(y.row(i)), y.row_bytes());
      rows[static_cast<std::size_t>(i)] = std::hash<std::string_view>{}(bytes);
    }
  });
  return std::accumulate(rows.begin(), rows.end(), std::uint64_t{0}, support::hash);
}

class CaseRunner {
 public:
  CaseRunner(Bench& bench, const reference::Case& test)
      : bench_(&bench),
        test_(&test),
        traits_(bench.candidate().traits()),
        homes_(homes_for(test, bench.pool())),
        plans_(test.plans.size()) {}

  Verdict run() {
    try {
      for (int step = 0; step < std::ssize(test_->steps); ++step) take_step(step);
      flush();
      step_ = -1;
      for (int plan = 0; plan < std::ssize(plans_); ++plan) release(plan);
    } catch (const CaseFailure& failure) {
      bench_->device().sync();
      verdict_.outcome = Outcome::kFailed;
      verdict_.kind = failure.kind();
      verdict_.message = failure.what();
      verdict_.step = step_;
      return verdict_;
    }
    // A forced route is expected to decline some calls.
    if (declined_ || (!verdict_.message.empty() && verdict_.calls.empty())) verdict_.outcome = Outcome::kSkipped;
    if (verdict_.outcome == Outcome::kPassed) verdict_.message.clear();
    return verdict_;
  }

 private:
  struct PlanSlot {
    std::shared_ptr<PreparedPlan> prepared;
    bool cacheable = true;  // until the case prepares or releases it
    bool declined = false;
    SameBits bits;
  };

  struct GraphSlot {
    std::shared_ptr<StagedCall> call;
    int plan = 0;
  };

  [[nodiscard]] const Weights& weights(int plan) const { return test_->plans[static_cast<std::size_t>(plan)]; }
  PlanSlot& slot(int plan) { return plans_[static_cast<std::size_t>(plan)]; }
  GraphSlot& graph(const Step& step) { return graphs_.at(static_cast<std::size_t>(step.graph)); }

  void take_step(int index) {
    const Step& step = test_->steps[static_cast<std::size_t>(index)];
    if (ends_batch(step)) flush();
    step_ = index;
    switch (step.op) {
      case Op::kCall:
        enqueue(stage(step, step.repeats), step.repeats, step.plan);
        break;
      case Op::kPrepare:
        release(step.plan);
        prepare(step);
        break;
      case Op::kCapture:
        capture(step);
        break;
      case Op::kReplay:
        enqueue(graph(step).call, step.repeats, graph(step).plan);
        break;
      case Op::kRelease:
        release(step.plan);
        break;
      case Op::kUnpack:
        unpack(step);
        break;
      case Op::kSync:
        break;
    }
  }

  bool ends_batch(const Step& step) {
    if (batch_.size() >= kMaxBatch || test_->same_addresses) return true;
    if (step.op != Op::kReplay) return step.op != Op::kCall;
    return std::ranges::find(batch_, graph(step).call, &Series::call) != batch_.end();
  }

  void enqueue(std::shared_ptr<StagedCall> call, std::int64_t runs, int plan) {
    if (call) batch_.push_back({std::move(call), runs, step_, plan});
  }

  // Unless the candidate was allowed to decline, this ends the case.
  void refused(const Refusal& refusal, bool owed, bool forced) {
    if (refusal.status() != THINMM_UNSUPPORTED) throw CaseFailure("status", refusal.what());
    if (!forced && (owed || traits_.ours)) {
      throw CaseFailure("status", refusal.what() + std::string(owed ? "\nthe workload's own shapes may not be skipped"
                                                                    : "\nlibthinmm may skip nothing"));
    }
    declined_ = declined_ || !forced;
    verdict_.message = refusal.what();
  }

  void call_refused(const Refusal& refusal, int plan, const reference::Call& call) {
    refused(refusal, is_workload_call(bench_->workload(), weights(plan), call),
            traits_.ours && !weights(plan).route.empty());
  }

  // Null if the candidate declines.
  std::shared_ptr<PreparedPlan> prepare(const Step& step) {
    PlanSlot& plan = slot(step.plan);
    if (plan.prepared || plan.declined) return plan.prepared;
    for (int other = 0; test_->same_addresses && other < std::ssize(plans_); ++other) release(other);
    Stream& stream = bench_->stream(step.stream);
    try {
      plan.prepared = plan.cacheable ? bench_->cached_plan(weights(step.plan), step.plan, stream)
                                     : bench_->prepare(weights(step.plan), stream, homes_.w);
    } catch (const Refusal& refusal) {
      refused(refusal, workload_layer(bench_->workload(), weights(step.plan)) != nullptr, false);
      plan.declined = true;
      return nullptr;
    }
    bench_->force_route(*plan.prepared->plan, weights(step.plan).route);
    return plan.prepared;
  }

  void unpack(const Step& step) {
    const bool exported = weights(step.plan).experts && bench_->candidate().symbol("thinmm_experts_unpack") != nullptr;
    if (!traits_.ours && !exported) {
      verdict_.message = "only libthinmm can unpack";
    } else if (const std::shared_ptr<PreparedPlan> prepared = prepare(step)) {
      check_round_trip(*bench_, *prepared->plan, weights(step.plan), bench_->stream(step.stream));
    }
  }

  void release(int index) {
    for (GraphSlot& captured : graphs_) {
      if (captured.plan == index) captured.call.reset();
    }
    PlanSlot& plan = slot(index);
    if (plan.prepared && !plan.prepared->w.intact(bench_->pool(), bench_->side_stream())) {
      throw CaseFailure("input", "the candidate changed W, or wrote beside it");
    }
    plan.prepared.reset();
    plan.cacheable = false;
  }

  // A stream's workspace is filled once, and replaced only for a call that needs a larger one. Experts have their own,
  // as they need not leave it fit for a projection.
  Memory workspace_for(const Plan& plan, const Step& step) {
    const int stream = step.stream;
    const Weights& w = weights(step.plan);
    Memory& workspace = (w.experts ? scratches_ : workspaces_).at(static_cast<std::size_t>(stream));
    const std::size_t bytes = plan.workspace_bytes() + plan.scratch_bytes(operation_of(w)->stage_call(step.call));
    if (bytes > workspace.bytes()) {
      workspace = bench_->pool().take(bytes);
      const std::uint16_t pattern = test_->junk_workspace ? kAroundInput : 0;
      bench_->device().fill(workspace.data(), pattern, workspace.bytes(), bench_->stream(stream));
    }
    return workspace;
  }

  // The candidate, if the reference is to take its weights. The challenge allows no others than those it gives.
  [[nodiscard]] Candidate* changer(int plan) const {
    const bool changes = traits_.changes_weights && !weights(plan).experts && test_->level == reference::Level::kStrict;
    return changes ? &bench_->candidate() : nullptr;
  }

  // With the rows of all the case's steps that use it, which costs one pass over W instead of several.
  std::shared_ptr<reference::Pool> pool_for(const Step& step) {
    std::int64_t rows = 0;
    for (const Step& other : test_->steps) {
      if (other.plan != step.plan || other.call.family != step.call.family || other.call.seed != step.call.seed)
        continue;
      rows = std::max(rows, (other.call.first_x % reference::kPoolRows) + other.call.m);
    }
    auto pool = bench_->data().pool(weights(step.plan), step.call.family, step.call.seed, changer(step.plan));
    pool->compute(rows);
    return pool;
  }

  std::shared_ptr<StagedCall> stage(const Step& step, std::int64_t runs) {
    std::shared_ptr<PreparedPlan> prepared = prepare(step);
    if (!prepared) return nullptr;
    const Weights& w = weights(step.plan);
    Memory workspace = workspace_for(*prepared->plan, step);
    return std::make_shared<StagedCall>(
        *bench_,
        StagedCall::Setup{.plan = std::move(prepared),
                          .operation = operation_of(w),
                          .problem = pool_for(step)->pose(step.call, w.y_dtype(), std::min(runs, kMaxVariants)),
                          .workspace = std::move(workspace),
                          .stream = &bench_->stream(step.stream),
                          .level = test_->level,
                          .homes = step.op == Op::kCall ? homes_ : Homes{}});
  }

  void capture(const Step& step) {
    graph(step) = {};
    if (traits_.needs_warm_up) {
      enqueue(stage(step, 1), 1, step.plan);
      flush();
    }
    std::shared_ptr<StagedCall> call = stage(step, kMaxVariants);
    if (!call) return;
    try {
      call->capture();
      graph(step) = {std::move(call), step.plan};
    } catch (const Refusal& refusal) {
      call_refused(refusal, step.plan, step.call);
    }
  }

  void flush() {
    if (batch_.empty()) return;
    run_batch(*bench_, batch_, test_->memory_traffic);
    for (const Series& series : batch_) {
      step_ = series.step;
      assess(series);
    }
    batch_.clear();
    if (const std::string error = bench_->device().take_pending_error(); !error.empty() && traits_.ours) {
      throw CaseFailure("fault", "the library left the CUDA error " + error + " pending");
    }
  }

  void assess(const Series& series) {
    StagedCall& call = *series.call;
    std::optional<Harvest> harvest = call.harvest();
    if (!harvest) {
      if (const std::optional<Refusal>& refusal = call.refusal())
        call_refused(*refusal, series.plan, call.problem().call);
      return;
    }
    verdict_.calls.push_back({.plan = series.plan,
                              .m = call.problem().call.m,
                              .repeats = series.runs,
                              .route = call.route(),
                              .errors = harvest->judgement.errors,
                              .bits = hash_of(harvest->y)});
    if (std::optional<reference::Violation>& violation = harvest->judgement.violation) {
      verdict_.map = std::move(violation->map);
      if (!call.route().empty()) violation->message += "\nroute: " + call.route();
      if (const std::string cause = call.likely_cause(*harvest); !cause.empty()) {
        violation->message.append(kCauseHeading).append(cause);
      }
      throw CaseFailure(violation->bound, violation->message);
    }
    // Equal bits are owed on integers, which changed weights no longer are.
    if ((test_->same_bits && changer(series.plan) == nullptr) || weights(series.plan).batch_invariant) {
      slot(series.plan).bits.compare_and_remember(weights(series.plan), call.problem(), *harvest);
    }
  }

  Bench* bench_;
  const reference::Case* test_;
  Traits traits_;
  Homes homes_;
  std::vector<PlanSlot> plans_;
  std::array<Memory, reference::kMaxStreams> workspaces_;
  std::array<Memory, reference::kMaxStreams> scratches_;
  std::array<GraphSlot, reference::kMaxGraphs> graphs_;
  std::vector<Series> batch_;
  int step_ = -1;
  bool declined_ = false;
  Verdict verdict_;
};

bool has_room_for(const reference::Workload& workload, const reference::Case& test) {
  return std::ranges::all_of(test.steps, [&](const Step& step) {
    const Weights& weights = test.plans[static_cast<std::size_t>(step.plan)];
    if (step.has_call()) return is_workload_call(workload, weights, step.call);
    return step.op != Op::kPrepare || workload_layer(workload, weights) != nullptr;
  });
}

// Empty if the candidate has the case's operations, and takes its routing.
std::string missing_for(const Traits& traits, const reference::Case& test) {
  for (const Weights& weights : test.plans) {
    if (weights.experts ? traits.has_experts : traits.has_projection) continue;
    return weights.experts ? "the candidate has no experts" : "the candidate has no projection";
  }
  for (const Step& step : test.steps) {
    if (traits.takes(step.call.routing)) continue;
    return step.call.routing == reference::Routing::kStrayIds ? "the candidate takes no ids outside the range but -1"
                                                              : "the candidate takes no empty slots";
  }
  return {};
}

}  // namespace

Verdict execute(Bench& bench, const reference::Case& test) {
  if (const std::string missing = missing_for(bench.candidate().traits(), test); !missing.empty()) {
    return {.outcome = Outcome::kSkipped, .message = missing};
  }
  if (bench.candidate().traits().workload_only && !has_room_for(bench.workload(), test)) {
    return {.outcome = Outcome::kSkipped, .message = "the candidate knows only the workload's own calls"};
  }
  Verdict verdict = CaseRunner(bench, test).run();
  if (verdict.failed()) bench.forget_plans();
  return verdict;
}

}  // namespace thinmm::harness
