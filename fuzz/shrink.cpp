// RapidCheck's own shrinking follows a generator's draws. This works on the case instead, so that it also serves the
// failures of the fixed checks, and so that a smaller shape keeps the rest of the case as it is.
#include "fuzz/shrink.hpp"

#include <rapidcheck/seq/Operations.h>
#include <rapidcheck/shrink/Shrink.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "harness/client/run_case.hpp"
#include "support/input_error.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::fuzz {
namespace {

using harness::Verdict;
using reference::Experts;
using reference::Layout;
using reference::Patch;

constexpr double kHangSeconds = 2;

// Which bound catches a wrong value changes with the size, so they count as one way to fail.
bool same_way(const Verdict& a, const Verdict& b) {
  const auto is_wrong_value = [](const Verdict& verdict) {
    return std::set<std::string>{"finite", "whole", "row", "probe", "exact", "element"}.contains(verdict.kind);
  };
  // A refusal's first word is the function that refused, or the type of a Python exception.
  const auto first_word = [](const Verdict& verdict) { return verdict.message.substr(0, verdict.message.find(' ')); };
  if (a.kind == "status" && first_word(a) != first_word(b)) return false;
  return a.failed() && b.failed() && (a.kind == b.kind || (is_wrong_value(a) && is_wrong_value(b)));
}

// Faults cling to tile edges, so powers of two and remainders are tried beside the halving steps. Least first.
std::set<std::int64_t> values_below(std::int64_t value) {
  std::set<std::int64_t> values;
  rc::seq::forEach(rc::shrink::towards<std::int64_t>(value, 0), [&](std::int64_t lower) { values.insert(lower); });
  for (std::int64_t power = 1; power < value; power *= 2) {
    values.insert({power, power + 1, value % power, value - power});
  }
  values.erase(value);
  return values;
}

// Keeps calls within a matrix that has lost rows, and drops what tied it to its old shape.
void follow_reshaped_plans(Case& test, const Case& before) {
  if (test.plans.size() != before.plans.size()) return;
  for (std::size_t i = 0; i < test.plans.size(); ++i) {
    Weights& plan = test.plans[i];
    const Weights& old = before.plans[i];
    if (plan.experts) plan.n = plan.k;
    if (plan.n < 1 || (plan.n == old.n && plan.k == old.k && plan.dtype == old.dtype && plan.experts == old.experts))
      continue;
    plan.layer.clear();
    plan.source.reset();
    for (Step& step : test.steps) {
      if (std::cmp_not_equal(step.plan, i)) continue;
      step.call.first_row = std::min(step.call.first_row, plan.n - 1);
      step.call.rows = std::min(step.call.rows, plan.n - step.call.first_row);
    }
  }
}

bool is_valid(const Case& test) {
  try {
    reference::validate(test);
    return true;
  } catch (const support::InputError&) {
    return false;
  }
}

void remove_plan(Case& test, int plan) {
  test.plans.erase(test.plans.begin() + plan);
  for (Step& step : test.steps) step.plan = step.plan > plan ? step.plan - 1 : (step.plan == plan ? 0 : step.plan);
}

// Every edit moves towards a default or a smaller number, so the search ends.
class Search {
 public:
  Search(const Runner& run, Shrunk start, double seconds) : run_(run), best_(std::move(start)), seconds_(seconds) {}

  Shrunk finish() {
    for (Case before; before != best_.test && in_time();) {
      before = best_.test;
      shrink_sequence();
      try_leaps();
      for (std::size_t i = 0; i < best_.test.plans.size(); ++i) shrink_shape(i);
      for (std::size_t i = 0; i < best_.test.steps.size(); ++i) shrink_step(i);
      for (std::size_t i = 0; i < best_.test.plans.size(); ++i) simplify_plan(i);
    }
    if (!in_time()) best_.note = "shrinking ran out of time, so a smaller case may fail too";
    return best_;
  }

 private:
  template <typename Part>
  using Lens = std::function<Part&(Case&)>;

  template <typename Whole, typename Part>
  static Lens<Part> into(const Lens<Whole>& whole, Part Whole::* member) {
    return [=](Case& test) -> Part& { return whole(test).*member; };
  }

  [[nodiscard]] bool in_time() const { return watch_.seconds() < seconds_; }

  bool attempt(const std::function<void(Case&)>& edit) {
    Case test = best_.test;
    edit(test);
    follow_reshaped_plans(test, best_.test);
    if (!in_time() || test == best_.test || !is_valid(test)) return false;
    if (!tried_.insert(reference::format_case(test)).second) return false;
    Verdict verdict = run_(test);
    if (!same_way(verdict, best_.verdict)) return false;
    best_ = {.test = std::move(test), .verdict = std::move(verdict)};
    return true;
  }

  template <typename Whole, typename... Parts>
  void try_defaults(const Lens<Whole>& whole, Parts Whole::*... members) {
    (attempt([&](Case& test) { whole(test).*members = Whole{}.*members; }), ...);
  }

  void lower(const Lens<std::int64_t>& number) {
    const auto try_value = [&](std::int64_t value) { return attempt([&](Case& test) { number(test) = value; }); };
    while (std::ranges::any_of(values_below(number(best_.test)), try_value)) continue;
  }

  // Takes the first of `simpler` that fails, going no further down the list than the present value.
  template <typename Family>
  void try_families(const Lens<Family>& family, const std::vector<Family>& simpler) {
    for (const Family value : simpler) {
      if (value == family(best_.test) || attempt([&](Case& test) { family(test) = value; })) return;
    }
  }

  template <typename Item>
  void remove_items(const Lens<std::vector<Item>>& items) {
    for (auto shorter = rc::shrink::removeChunks(items(best_.test)); const auto next = shorter.next();) {
      if (attempt([&](Case& test) { items(test) = *next; })) shorter = rc::shrink::removeChunks(items(best_.test));
      if (!in_time()) return;
    }
  }

  void shrink_sequence() {
    const Lens<Case> whole = [](Case& test) -> Case& { return test; };
    // A check's case may have hundreds of steps, and the one that failed is often enough.
    if (const int step = best_.verdict.step; step >= 0 && std::cmp_less(step, best_.test.steps.size())) {
      if (!attempt([&](Case& test) { test.steps = {test.steps[step]}; })) {
        attempt([&](Case& test) { test.steps.resize(step + 1); });
      }
    }
    try_defaults(whole, &Case::fresh_process, &Case::memory_traffic, &Case::junk_workspace, &Case::same_bits,
                 &Case::same_addresses);
    remove_items(into(whole, &Case::steps));
    for (auto plan = static_cast<int>(best_.test.plans.size()) - 1; plan >= 0; --plan) {
      attempt([&](Case& test) { remove_plan(test, plan); });
    }
    attempt([](Case& test) {
      for (Step& step : test.steps) step.stream = 0;
    });
    attempt([](Case& test) {
      for (Step& step : test.steps) step.graph = 0;
    });
    attempt([](Case& test) {
      std::erase_if(test.steps, [](const Step& step) { return step.op == Op::kReplay; });
      for (Step& step : test.steps) step.op = step.op == Op::kCapture ? Op::kCall : step.op;
    });
  }

  // An attempt that crashes or hangs is slow, so many edits are first tried at once.
  void try_leaps() {
    attempt([](Case& test) {
      for (Step& step : test.steps) step.call = {.m = step.call.m, .family = step.call.family};
    });
    attempt([](Case& test) {
      for (Weights& plan : test.plans) {
        plan = plan.experts ? Weights{.k = 8, .family = plan.family, .experts = Experts{.probe = plan.experts->probe}}
                            : Weights{.family = plan.family};
      }
    });
  }

  static Lens<Weights> plan_at(std::size_t index) {
    return [index](Case& test) -> Weights& { return test.plans[index]; };
  }

  void shrink_shape(std::size_t index) {
    lower(into(plan_at(index), &Weights::n));
    lower(into(plan_at(index), &Weights::k));
    if (!best_.test.plans[index].experts) return;
    const Lens<Experts> experts = [index](Case& test) -> Experts& { return *test.plans[index].experts; };
    for (const auto size : {&Experts::inner, &Experts::top_k, &Experts::count}) lower(into(experts, size));
    try_defaults(experts, &Experts::activation, &Experts::probe);
  }

  void shrink_layout(const Lens<Layout>& layout) {
    attempt([&](Case& test) { layout(test) = {}; });
    try_defaults(layout, &Layout::at_page_end);
    lower(into(layout, &Layout::pad));
    lower(into(layout, &Layout::offset));
  }

  void shrink_step(std::size_t index) {
    const Lens<Step> step = [index](Case& test) -> Step& { return test.steps[index]; };
    const Lens<Call> call = into(step, &Step::call);
    attempt([&](Case& test) { call(test) = {.m = call(test).m, .family = call(test).family}; });
    try_defaults(step, &Step::stream);
    lower(into(step, &Step::repeats));
    for (const auto size : {&Call::m, &Call::rows, &Call::first_row, &Call::first_x}) lower(into(call, size));
    try_defaults(call, &Call::masked_bias, &Call::full_bias, &Call::bias, &Call::seed, &Call::shuffle, &Call::scale,
                 &Call::y_before, &Call::late_x, &Call::early_consumer, &Call::routing, &Call::side_offset);
    shrink_layout(into(call, &Call::x));
    shrink_layout(into(call, &Call::y));
    if (keeps_data()) return;
    try_families(into(call, &Call::family), {XFamily::kOnes, XFamily::kIntegers, XFamily::kNormal});
  }

  void simplify_plan(std::size_t index) {
    const Lens<Weights> plan = plan_at(index);
    try_defaults(plan, &Weights::route, &Weights::compact, &Weights::batch_invariant, &Weights::y_f32, &Weights::dtype,
                 &Weights::source, &Weights::seed);
    shrink_layout(into(plan, &Weights::layout));
    remove_items(into(plan, &Weights::patches));
    for (std::size_t i = 0; i < plan(best_.test).patches.size(); ++i) {
      const Lens<Patch> patch = [&plan, i](Case& test) -> Patch& { return plan(test).patches[i]; };
      for (const auto size : {&Patch::rows, &Patch::cols, &Patch::row, &Patch::col}) lower(into(patch, size));
      try_defaults(patch, &Patch::random_bits, &Patch::bits);
    }
    if (keeps_data()) return;
    try_families(into(plan, &Weights::family), {WeightFamily::kOnes, WeightFamily::kIntegers, WeightFamily::kNormal});
  }

  // Whether equal bits are owed depends on the data, so with other data an honest kernel could fail.
  [[nodiscard]] bool keeps_data() const { return best_.test.same_bits; }

  const Runner& run_;
  Shrunk best_;
  double seconds_;
  support::Stopwatch watch_;
  std::set<std::string> tried_;
};

// "#17" means another route at another shape, or in another release.
Case with_named_routes(harness::Worker& worker, Case test) {
  for (Weights& plan : test.plans) {
    if (!plan.route.starts_with('#')) continue;
    try {
      const std::vector<std::string> routes = harness::list_routes(worker, plan);
      if (!routes.empty()) plan.route = routes[std::stoull(plan.route.substr(1)) % routes.size()];
    } catch (const harness::WorkerFailure&) {
      break;  // The failure lies in prepare, where the route plays no part.
    }
  }
  return test;
}

// A small case has too few wrong elements to show what a large one did.
void keep_cause(const Verdict& original, Verdict& shrunk) {
  const std::size_t cause = original.message.find(harness::kCauseHeading);
  if (cause == std::string::npos || shrunk.message.find(harness::kCauseHeading) != std::string::npos) return;
  shrunk.message += original.message.substr(cause) + " (seen before shrinking)";
}

}  // namespace

Shrunk shrink_with(const Runner& run, const Case& test, const Verdict& verdict, double seconds) {
  return Search(run, {.test = test, .verdict = verdict}, seconds).finish();
}

Shrunk shrink(harness::Worker& worker, const Case& test, const Verdict& verdict, double seconds,
              double deadline_seconds) {
  const auto runner = [&worker](double deadline) -> Runner {
    return [&worker, deadline](const Case& smaller) -> Verdict {
      try {
        return harness::run_case(worker, smaller, deadline);
      } catch (const support::InputError&) {
        return {.outcome = harness::Outcome::kSkipped};  // The smaller plan lacks the forced route.
      }
    };
  };
  const Runner run_alone = [&](const Case& smaller) {
    worker.stop();
    return runner(deadline_seconds)(smaller);
  };
  const support::Stopwatch watch;
  const Case start = with_named_routes(worker, test);
  // The search takes a short silence for a hang, and its result must then outlast the real deadline.
  const bool impatient = verdict.kind == "hang" && deadline_seconds <= 0;
  Shrunk shrunk = shrink_with(runner(impatient ? kHangSeconds : deadline_seconds), start, verdict, seconds);
  if (Verdict alone = run_alone(shrunk.test); alone.failed()) {
    shrunk.verdict = std::move(alone);
    keep_cause(verdict, shrunk.verdict);
    return shrunk;
  }

  // What earlier cases left in the worker misled the search, or the fault comes and goes.
  if (shrunk.test != start && run_alone(start).failed()) {
    return shrink_with(run_alone, start, verdict, seconds - watch.seconds());
  }
  return {.test = start,
          .verdict = verdict,
          .note =
              "it passed when run again by itself: the fault comes and goes (try replay --repeat 100), or "
              "needs the calls before it (run the same command again)"};
}

}  // namespace thinmm::fuzz
