// Every configuration compiled into libthinmm, whether or not dispatch picks it.
#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "conformance/checks.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::conformance::checks {
namespace {

// Which routes a plan lists depends on its format and its flags.
std::vector<Subject> kinds_of_plan(const CheckRun& run) {
  // Remainders in both N and K, rows enough for the tallest CTA, and K enough for the rings of stages to wrap.
  const std::int64_t n = run.reduced() ? 232 : 520;
  const std::int64_t k = run.reduced() ? 2056 : 8328;
  const Subject packed = run.shape(n, k).with(WeightFamily::kPruned);
  std::vector<Subject> subjects;
  for (const Subject& format : {packed, run.shape(n, k, Dtype::kF32), packed.with(WeightFamily::kWideRange)}) {
    subjects.push_back(format);
    subjects.emplace_back(format).weights.compact = true;
    subjects.emplace_back(format).weights.batch_invariant = true;
  }
  subjects.emplace_back(packed).weights.y_f32 = true;
  return subjects;
}

class RouteTester {
 public:
  explicit RouteTester(CheckRun& run) : run_(&run) {}

  // With `known_too`, routes that have served another plan are run again, briefly.
  void test_plan(Subject subject, bool known_too) {
    integers_routes_.reset();
    for (const std::string& route : routes_of(subject)) {
      const auto ordinal = static_cast<int>(ordinals_.try_emplace(route, ordinals_.size()).first->second);
      if (ordinal % run_->options().shards != run_->options().shard) continue;
      subject.weights.route = route;
      if (has_served(subject.weights.dtype, route)) {
        if (known_too) try_counts(subject, {1, 16, 33, 130});
        continue;
      }
      const Counts served = try_counts(subject, first_counts());
      if (served.empty()) {
        idle_.emplace(route, subject.calls(first_counts()));
        continue;
      }
      served_.insert({subject.weights.dtype, route});
      stress(subject, served);
    }
  }

  void require_all_served() {
    std::size_t idle = 0;
    for (const auto& [route, test] : idle_) {
      if (served_.contains({Dtype::kBf16, route}) || served_.contains({Dtype::kF32, route})) continue;
      ++idle;
      if (run_->options().small) continue;  // it may be built for one of the layers
      run_->record(test, {.outcome = harness::Outcome::kFailed,
                          .kind = "status",
                          .message = "the route " + route + " is listed, but declined every call"});
    }
    if (idle > 0) run_->note(std::to_string(idle) + " routes declined every call");
    const std::string shard = run_->options().shards > 1 ? "one shard of " : "";
    run_->note(shard + std::to_string(ordinals_.size()) + (ordinals_.size() == 1 ? " route" : " routes"));
  }

 private:
  // A sanitizer is slow, and FP32 weights run on the same kernels.
  [[nodiscard]] bool has_served(Dtype dtype, const std::string& route) const {
    return served_.contains({dtype, route}) || (run_->options().small && served_.contains({Dtype::kBf16, route}));
  }

  [[nodiscard]] Counts first_counts() const {
    if (run_->options().small) return {1, 17};
    // Tokens are dealt evenly, so 129 fills no job that 128 does.
    return {1, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257};
  }

  std::vector<std::string> routes_of(const Subject& subject) {
    try {
      return harness::list_routes(run_->worker(), subject.weights);
    } catch (const harness::WorkerFailure& failure) {
      run_->record(subject.calls({1}), harness::verdict_of(failure));
      return {};
    }
  }

  // That a forced route declines is no skip: it was never meant for every call.
  harness::Verdict run_forced(Case test) {
    harness::Verdict verdict = run_->attempt(run_->worker(), test);
    if (verdict.outcome != harness::Outcome::kSkipped) run_->record(test, verdict);
    return verdict;
  }

  // Whether a kernel fits depends on the sizes alone. Only cuBLASLt may also decline a bias, a slice or a layout.
  void run_owed(const Case& test) {
    const harness::Verdict verdict = run_forced(test);
    const std::string& route = test.plans.front().route;
    if (verdict.failed() || verdict.calls.size() == test.steps.size() || route.starts_with("cublaslt")) return;
    run_->record(test, {.outcome = harness::Outcome::kFailed,
                        .kind = "status",
                        .message = "the route " + route + " serves plain calls of this M, but declined this one"});
  }

  // Returns those that the route served.
  Counts try_counts(const Subject& subject, const Counts& counts) {
    const harness::Verdict verdict = run_forced(subject.calls(counts));
    Counts served;
    for (const harness::CallRecord& call : verdict.calls) served.push_back(call.m);
    if (verdict.failed() && served.empty()) served.push_back(counts.front());
    return served;
  }

  void stress(const Subject& subject, const Counts& served) {
    const auto nearest = [&](std::int64_t m) {
      return std::ranges::min(served, {}, [m](std::int64_t other) { return std::abs(other - m); });
    };
    const std::int64_t few = nearest(7);
    const std::int64_t many = nearest(65);
    const Call awkward{.first_row = 8,
                       .rows = subject.weights.n - 19,
                       .bias = true,
                       .x = {.pad = 8, .at_page_end = true},
                       .y = {.pad = 3, .at_page_end = true},
                       .late_x = !run_->reduced()};
    if (subject.layer.name.empty())
      run_owed(subject.calls(run_->options().small ? Counts{few} : Counts{few, many}, awkward));
    if (run_->options().small) return;
    run_forced(subject.calls({few, many}, {.family = XFamily::kIdentity}));

    const std::int64_t repeats = (run_->replays() + 1) / 2;
    run_forced({.plans = {subject.weights},
                .steps = {{.op = Op::kCapture, .call = subject.call(few)},
                          {.op = Op::kCapture, .graph = 1, .call = subject.call(many)},
                          {.op = Op::kReplay, .repeats = repeats},
                          {.op = Op::kReplay, .graph = 1, .repeats = repeats}}});

    // Other values may get another format, which need not list this route.
    const Subject integers = subject.with(WeightFamily::kIntegers);
    if (!integers_routes_) integers_routes_ = routes_of(integers);
    if (std::ranges::count(*integers_routes_, subject.weights.route) == 0) return;
    Case queued = integers.calls({few, many}, {.family = XFamily::kIntegers});
    for (reference::Step& step : queued.steps) step.repeats = std::min<std::int64_t>(repeats, 25);
    queued.memory_traffic = true;
    run_forced(queued);
  }

  CheckRun* run_;
  std::map<std::string, std::size_t> ordinals_;
  std::set<std::pair<Dtype, std::string>> served_;
  std::map<std::string, Case> idle_;
  std::optional<std::vector<std::string>> integers_routes_;  // of the plan in hand
};

}  // namespace

void routes(CheckRun& run) {
  RouteTester tester(run);
  for (const Subject& subject : kinds_of_plan(run)) tester.test_plan(subject, !run.options().small);
  if (!run.reduced()) {
    // A route may be built for one shape.
    for (const Subject& subject : run.layers()) tester.test_plan(subject, false);
  }
  tester.require_all_served();
}

}  // namespace thinmm::conformance::checks
