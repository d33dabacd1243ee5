#include "conformance/check_run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "harness/client/run_case.hpp"

namespace thinmm::conformance {
namespace {

using reference::Call;
using reference::Case;
using reference::Layer;
using reference::Op;

constexpr std::int64_t kLargestUnreduced = std::int64_t{1} << 17U;  // weights in a layer
constexpr std::int64_t kFewTokens = 17;
constexpr std::int64_t kFewRepeats = 3;
constexpr double kSanitizedDeadline = 300;

bool is_large(std::int64_t n, std::int64_t k) { return n * k > kLargestUnreduced; }

// It keeps the layer's type, its slice, and what its sizes leave over a multiple of 64.
Layer stand_in(const Layer& layer) {
  const auto shrink = [](std::int64_t size, std::int64_t to) { return size <= to + 64 ? size : to + (size % 64); };
  Layer small{
      .name = layer.name + " stand-in", .n = shrink(layer.n, 64), .k = shrink(layer.k, 512), .dtype = layer.dtype};
  if (layer.slice) small.slice = {std::min(layer.slice->rows, (small.n + 1) / 2), layer.slice->up_to_m};
  return small;
}

// Returns whether anything is left to run.
bool keep_few_tokens(Case& test) {
  if (std::ranges::none_of(test.plans, [](const auto& w) { return is_large(w.n, w.k); })) return true;
  std::erase_if(test.steps, [](const reference::Step& step) { return step.call.m > kFewTokens; });
  for (reference::Step& step : test.steps) {
    step.repeats = std::min(step.repeats, kFewRepeats);
    step.call.first_x %= 8;  // so that few rows of the reference are needed
  }
  return std::ranges::any_of(test.steps, &reference::Step::has_call);
}

// Turns `second` into a failure if an output differs.
void compare_bits(const harness::Verdict& first, harness::Verdict& second) {
  if (first.outcome != harness::Outcome::kPassed || second.outcome != harness::Outcome::kPassed) return;
  const auto [mine, other] =
      std::ranges::mismatch(first.calls, second.calls, {}, &harness::CallRecord::bits, &harness::CallRecord::bits);
  if (mine == first.calls.end() || other == second.calls.end()) return;
  second.outcome = harness::Outcome::kFailed;
  second.kind = "two-processes";
  second.message = fmt::format("two processes got different bits at M={}", mine->m);
  if (mine->route != other->route)
    second.message += fmt::format(", by the routes {} and {}", mine->route, other->route);
}

void keep_worst(reference::Errors& worst, const reference::Errors& errors) {
  worst = {std::max(worst.whole, errors.whole), std::max(worst.row, errors.row), std::max(worst.probe, errors.probe),
           std::max(worst.element, errors.element)};
}

}  // namespace

Call Subject::call(std::int64_t m, Call how) const {
  how.m = m;
  if (how.family != reference::XFamily::kIdentity) how.seed = x_seed;
  if (m > reference::kDistinctRows) how.shuffle = static_cast<std::uint64_t>(m);
  if (how.rows == 0 && how.first_row == 0 && layer.rows_at(m) != layer.n) how.rows = layer.rows_at(m);
  return how;
}

reference::Step Subject::step(Op op, std::int64_t m, const Call& how) const { return {.op = op, .call = call(m, how)}; }

Case Subject::calls(const Counts& counts, const Call& how) const {
  Case test{.plans = {weights}};
  for (const std::int64_t m : counts) test.steps.push_back(step(Op::kCall, m, how));
  return test;
}

Subject Subject::with(reference::WeightFamily family) const {
  Subject other = *this;
  other.weights.family = family;
  if (family != reference::WeightFamily::kNormal) other.weights.source.reset();
  return other;
}

CheckRun::CheckRun(harness::Worker& worker, CheckOptions options, CheckObserver observer)
    : worker_(&worker),
      second_worker_(worker.options()),
      options_(std::move(options)),
      observer_(std::move(observer)),
      traits_(worker.traits()) {
  if (options_.small && options_.deadline_seconds <= 0) options_.deadline_seconds = kSanitizedDeadline;
}

bool CheckRun::reduced() const { return options_.small || worker_->options().device == harness::DeviceKind::kHost; }

std::int64_t CheckRun::replays() const {
  if (options_.replays > 0) return options_.replays;
  if (options_.small) return 2;
  return reduced() ? 20 : 1000;
}

Subject CheckRun::shape(std::int64_t n, std::int64_t k, reference::Dtype dtype) const {
  return whole({.n = n, .k = k, .dtype = dtype});
}

Subject CheckRun::experts(std::int64_t hidden, const reference::Experts& experts) const {
  return whole({.n = hidden, .k = hidden, .experts = experts});
}

Subject CheckRun::whole(const Layer& layer) const { return {layer, weights_of(layer, options_.seed), options_.seed}; }

bool CheckRun::takes_shape(std::int64_t n, std::int64_t k) {
  if (!takes_shape_.contains({n, k})) {
    Case probe = shape(n, k).calls({1});
    takes_shape_[{n, k}] = attempt(*worker_, probe).outcome != harness::Outcome::kSkipped;
  }
  return takes_shape_[{n, k}];
}

std::optional<Subject> CheckRun::smallest_shape() {
  if (!reduced() && takes_shape(128, 512)) return shape(128, 512);
  for (const auto& [n, k] : {std::pair{16, 32}, {16, 64}, {64, 64}, {128, 128}}) {
    if (takes_shape(n, k)) return shape(n, k);
  }
  return std::nullopt;
}

std::vector<Subject> CheckRun::layers(std::initializer_list<Subject> extra) {
  std::vector<Subject> subjects(extra);
  for (const Layer& layer : workload().projections()) {
    if (!reduced() || !is_large(layer.n, layer.k)) {
      subjects.push_back(whole(layer));
    } else if (takes_shape(64, 512)) {
      subjects.push_back(whole(stand_in(layer)));
      note("on small stand-ins for the layers");
    } else {
      subjects.push_back(whole(layer));
      few_tokens_ = true;
      note("only up to M = " + std::to_string(kFewTokens) + " on the layers");
    }
  }
  return subjects;
}

Counts CheckRun::all_counts(const Counts& usual) const {
  Counts chosen = options_.token_counts;
  std::erase(chosen, 0);  // which has a check of its own
  return chosen.empty() ? usual : chosen;
}

Counts CheckRun::counts(const Counts& usual) const {
  constexpr std::size_t kMost = 10;
  Counts all = all_counts(usual);
  if (all.size() <= kMost) return all;
  Counts some;
  for (std::size_t i = 0; i < kMost; ++i) some.push_back(all[i * (all.size() - 1) / (kMost - 1)]);
  return some;
}

harness::Verdict CheckRun::attempt(harness::Worker& worker, Case& test) const {
  test.level = options_.level;
  return harness::run_case(worker, test, options_.deadline_seconds);
}

harness::Verdict CheckRun::run(Case test) {
  if (few_tokens_ && !keep_few_tokens(test)) return {.outcome = harness::Outcome::kSkipped};
  const harness::Verdict verdict = attempt(test.fresh_process ? second_worker_ : *worker_, test);
  // A start takes seconds, and libthinmm's determinism needs the process again.
  if (test.fresh_process && (!traits_.ours || verdict.failed())) second_worker_.stop();
  record(test, verdict);
  return verdict;
}

void CheckRun::run_in_two_processes(Case test) {
  const harness::Verdict first = run(test);
  if (first.outcome != harness::Outcome::kPassed) return;
  harness::Verdict second = attempt(second_worker_, test);
  compare_bits(first, second);
  record(test, second);
}

void CheckRun::record_last(const Case& test, const harness::Verdict& verdict) {
  CheckResult& result = results_.back();
  ++(verdict.outcome == harness::Outcome::kSkipped ? result.skipped : result.cases);
  if (verdict.outcome == harness::Outcome::kSkipped && result.skipped == 1) note("skipped where " + verdict.message);
  for (const harness::CallRecord& call : verdict.calls) {
    result.calls += call.repeats;
    if (!call.route.empty()) routes_.insert(call.route);
  }
  record_errors(test, verdict);
  if (verdict.failed()) result.failures.push_back({test, verdict});
  result.seconds = watch_.seconds();
  if (observer_.on_case) observer_.on_case(result);
}

void CheckRun::record(const Case& test, const harness::Verdict& verdict) {
  record_last(test, verdict);
  if (std::ssize(results_.back().failures) >= options_.max_failed_cases || verdict.kind == "hang") throw Enough{};
}

// Only single calls with the default data are comparable from one M to the next.
void CheckRun::record_errors(const Case& test, const harness::Verdict& verdict) {
  if (test.steps.size() != 1 || verdict.calls.size() != 1) return;
  const reference::Weights& weights = test.plans.front();
  if (weights.layer.empty() || weights.family != reference::WeightFamily::kNormal) return;
  if (test.steps.front().call.family != reference::XFamily::kNormal) return;
  const harness::CallRecord& call = verdict.calls.front();
  keep_worst(errors_[{weights.layer, call.m}], call.errors);
}

void CheckRun::note(const std::string& text) {
  std::string& note = results_.back().note;
  if (note.find(text) == std::string::npos) note += (note.empty() ? "" : "; ") + text;
}

void CheckRun::begin_check(const std::string& name) {
  results_.push_back({.name = name});
  few_tokens_ = false;
  watch_ = {};
}

void CheckRun::end_check(const std::string& why_not) {
  CheckResult& result = results_.back();
  if (!why_not.empty()) note(why_not);
  result.seconds = watch_.seconds();
  if (result.cases == 0) result.outcome = harness::Outcome::kSkipped;
  if (!result.failures.empty()) result.outcome = harness::Outcome::kFailed;
  if (observer_.on_check) observer_.on_check(result);
}

void CheckRun::add(const CheckReport& other) {
  results_.insert(results_.end(), other.checks.begin(), other.checks.end());
  routes_.insert(other.routes.begin(), other.routes.end());
  for (const auto& [layer, m, errors] : other.errors) keep_worst(errors_[{layer, m}], errors);
}

std::int64_t CheckRun::failed_checks() const {
  return std::ranges::count(results_, harness::Outcome::kFailed, &CheckResult::outcome);
}

CheckReport CheckRun::report() const {
  CheckReport report{.checks = results_, .routes = {routes_.begin(), routes_.end()}};
  for (const auto& [point, errors] : errors_) report.errors.push_back({point.first, point.second, errors});
  return report;
}

}  // namespace thinmm::conformance
