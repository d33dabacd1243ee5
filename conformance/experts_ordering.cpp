// Experts under graphs, on two streams and in a used workspace, and the bits that must not change.
#include <algorithm>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

bool on_host(const CheckRun& run) { return run.worker().options().device == harness::DeviceKind::kHost; }

// On a GPU, with these counts, they take all of libthinmm's routes. That holds under --small too.
std::vector<Subject> routed_experts(const CheckRun& run) {
  if (on_host(run)) return {run.experts(24, {8, 16, 2}), run.experts(8, {3, 72, 2})};
  return {run.experts(264, {8, 136, 2}), run.experts(72, {4, 2056, 2})};
}

Counts routed_counts(const CheckRun& run) {
  return run.counts(on_host(run) ? Counts{1, 9} : Counts{1, 3, 12, 140, 301});
}

// The ids and the weights move with x, so each replay gets new ones at the same addresses.
Case replayed(const Subject& subject, std::int64_t m, Routing routing, std::int64_t replays) {
  return {.plans = {subject.weights},
          .steps = {subject.step(Op::kCapture, m, {.family = kDense, .routing = routing}),
                    {.op = Op::kReplay, .repeats = replays}},
          .junk_workspace = true};
}

std::vector<Case> replayed_cases(const CheckRun& run) {
  const Routing padded = run.traits().takes(Routing::kPadded) ? Routing::kPadded : Routing::kUniform;
  const std::vector<Subject> subjects = routed_experts(run);
  std::vector<Case> cases;
  for (const Subject& subject : subjects) {
    for (const std::int64_t m : routed_counts(run))
      cases.push_back(replayed(subject, m, m % 2 == 0 ? padded : Routing::kSkewed, run.replays()));
  }
  cases.push_back(replayed(subjects.front(), 8, padded, run.replays()));
  if (on_host(run)) return cases;
  cases.back().plans.front().batch_invariant = !run.traits().no_flags;
  cases.push_back(replayed(subjects.front(), 140, Routing::kOneExpert, run.replays()));
  cases.push_back(replayed(run.experts(16, {300, 16, 33}), 20, Routing::kUniform, run.replays()));
  return cases;
}

// Neighbours that overlap the call, and a process in which every kernel's first launch is a captured one.
void run_beside_other_launches(CheckRun& run) {
  Case cold{.fresh_process = true};
  for (const Subject& subject : routed_experts(run)) {
    cold.plans.push_back(subject.weights);
    for (const std::int64_t m : routed_counts(run)) {
      const reference::Call late = subject.call(m, {.family = kDense, .late_x = true, .early_consumer = m % 2 == 0});
      run.run({.plans = {subject.weights}, .steps = {{.repeats = 4, .call = late}}});
      const int plan = static_cast<int>(cold.plans.size()) - 1;
      cold.steps.push_back(
          {.op = Op::kCapture, .plan = plan, .stream = 1, .call = subject.call(m, {.family = kDense})});
      cold.steps.push_back({.op = Op::kReplay, .repeats = 2});
    }
  }
  if (!run.traits().needs_warm_up) run.run(cold);
}

}  // namespace

void experts_replays(CheckRun& run) {
  const CheckOptions& options = run.options();
  for (int index = 0; const Case& test : replayed_cases(run)) {
    if (index++ % options.shards != options.shard) continue;
    for (const harness::CallRecord& call : run.run(test).calls) {
      if (!call.route.empty()) run.note("route '" + call.route + "'");
    }
  }
  if (!run.reduced() && options.shard == 0) run_beside_other_launches(run);
}

void experts_long_run(CheckRun& run) {
  const std::int64_t calls = run.options().small ? 260 : (run.traits().needs_warm_up ? 4200 : 66000);
  run.note(std::to_string(calls) + " calls");
  const Subject subject = small_experts(run);
  run_with_probes(run,
                  {.plans = {subject.weights},
                   .steps = {{.op = Op::kPrepare}, {.repeats = calls, .call = subject.call(8, {.family = kDense})}}});
}

void experts_streams(CheckRun& run) {
  // Threads on two cores need many calls to meet at all.
  const std::int64_t repeats = run.options().small ? 2 : (on_host(run) ? 30 : 100);
  for (const Subject& subject : routed_experts(run)) {
    for (const std::int64_t m : routed_counts(run)) {
      const reference::Call other = subject.call(m, {.family = kDense, .first_x = 100, .routing = Routing::kSkewed});
      run.run({.plans = {subject.weights},
               .steps = {{.repeats = repeats, .call = subject.call(m, {.family = kDense})},
                         {.stream = 1, .repeats = repeats, .call = other}},
               .memory_traffic = !run.reduced() && m % 2 == 0});
    }
  }
}

// While M rises each call gets a new workspace that is full of NaN. While it falls, it gets what larger calls left.
void experts_junk(CheckRun& run) {
  Counts counts = routed_counts(run);
  const Counts falling(counts.rbegin(), counts.rend());
  counts.insert(counts.end(), falling.begin(), falling.end());
  for (const Subject& subject : routed_experts(run)) {
    Case test = subject.calls(counts, {.family = kDense, .routing = Routing::kEmptyExperts});
    test.junk_workspace = true;
    run_on_both_routes(run, test);
  }
}

void experts_batches(CheckRun& run) {
  for (Subject subject : routed_experts(run)) {
    subject.weights.batch_invariant = true;
    const Counts counts = run.counts(run.reduced() ? Counts{1, 2, 9, 40} : Counts{1, 2, 3, 8, 17, 64, 130, 600});
    Case test = subject.calls(counts, {.family = kDense});
    test.steps.push_back(subject.step(Op::kCall, counts.back(), {.family = kDense, .shuffle = 7}));
    test.steps.push_back(subject.step(Op::kCall, 1, {.family = kDense, .first_x = counts.back() - 1}));
    run.run(test);
  }
}

void experts_same_bits(CheckRun& run) {
  for (const Subject& subject : routed_experts(run)) {
    for (const std::int64_t m : routed_counts(run)) {
      Case test = subject.calls(Counts(run.reduced() ? 3 : 12, m), {.family = kDense});
      test.same_bits = true;
      test.memory_traffic = !run.reduced();
      run.run(test);
    }
    run.run_in_two_processes(subject.calls(routed_counts(run), {.family = kDense}));
  }
  run.second_worker().stop();
}

}  // namespace thinmm::conformance::checks
