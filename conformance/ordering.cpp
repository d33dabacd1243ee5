// Streams, graphs and what one call leaves behind for the next.
#include <algorithm>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

// Few rows and a long K, which is where kernels split K.
Subject split_prone(const CheckRun& run) { return run.reduced() ? run.shape(32, 512) : run.shape(256, 4096); }

Counts ordering_counts(const CheckRun& run) {
  return run.counts(run.reduced() ? Counts{1, 9} : Counts{1, 16, 32, 128});
}

Step capture(const Subject& subject, std::int64_t m, int graph, int plan = 0) {
  return {.op = Op::kCapture, .plan = plan, .graph = graph, .call = subject.call(m)};
}

// One token count from each range that tends to have a kernel of its own, as those may overlap their neighbours.
Counts overlap_counts(const CheckRun& run) { return run.counts({1, 8, 16, 32, 128, 256}); }

Step replay(int graph, std::int64_t repeats) { return {.op = Op::kReplay, .graph = graph, .repeats = repeats}; }

}  // namespace

void empty(CheckRun& run) {
  for (const Subject& subject : run.layers()) {
    run.run(subject.calls({0, 3}));
    run.run({.plans = {subject.weights}, .steps = {capture(subject, 0, 0), replay(0, 2), subject.step(Op::kCall, 3)}});
  }
}

// No call is ever made outside a capture in this process, so every kernel's first launch is a captured one.
void capture_first(CheckRun& run) {
  Case test{.fresh_process = true};
  for (const Subject& subject : run.layers()) {
    const int plan = static_cast<int>(test.plans.size());
    if (plan == reference::kMaxPlans) break;
    test.plans.push_back(subject.weights);
    for (const std::int64_t m : run.counts({1, 8, 16, 32, 128, 256, 300})) {
      test.steps.insert(test.steps.end(), {capture(subject, m, 0, plan), replay(0, 2)});
    }
  }
  run.run(test);
}

void stale_stream(CheckRun& run) {
  for (const Subject& subject : run.layers()) {
    for (const std::int64_t m : ordering_counts(run)) {
      Step elsewhere = capture(subject, m, 0);
      elsewhere.stream = 1;
      run.run({.plans = {subject.weights}, .steps = {subject.step(Op::kCall, m), elsewhere, replay(0, 3)}});
    }
  }
}

void replays(CheckRun& run) {
  if (run.reduced()) run.note(std::to_string(run.replays()) + " repeats of each call");
  for (const Subject& subject : run.layers({split_prone(run)})) {
    for (const std::int64_t m : run.reduced() ? ordering_counts(run) : run.counts(run.workload().loads)) {
      run.run({.plans = {subject.weights}, .steps = {capture(subject, m, 0), replay(0, run.replays())}});
    }
  }
}

void shared_workspace(CheckRun& run) {
  const std::vector<Subject> subjects = run.layers({split_prone(run)});
  const std::int64_t repeats = std::min<std::int64_t>(run.replays(), 100);
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    const Subject& subject = subjects[i];
    run.run({.plans = {subject.weights},
             .steps = {capture(subject, 1, 0), capture(subject, 17, 1), replay(0, repeats), replay(1, repeats)}});
    // The workspace must also be fit for another plan.
    const Subject& other = subjects[(i + 1) % subjects.size()];
    run.run({.plans = {subject.weights, other.weights},
             .steps = {capture(subject, 8, 0), capture(other, 1, 1, 1), capture(other, run.reduced() ? 9 : 130, 2, 1),
                       replay(0, repeats), replay(1, repeats), replay(2, repeats)}});
  }
}

// An engine runs prefill eagerly, between the replays of its decode graphs.
void interrupted_graph(CheckRun& run) {
  for (const Subject& subject : run.layers({split_prone(run)})) {
    Case test{.plans = {subject.weights}, .steps = {{.op = Op::kPrepare}}};
    const Counts counts = run.reduced() ? Counts{1, 9, 17} : Counts{1, 16, 128, 600};
    for (int graph = 0; graph + 1 < std::ssize(counts); ++graph) {
      const auto index = static_cast<std::size_t>(graph);
      if (graph == 0) test.steps.push_back(subject.step(Op::kCall, counts[index]));
      test.steps.insert(
          test.steps.end(),
          {capture(subject, counts[index], graph), subject.step(Op::kCall, counts[index + 1]), {.op = Op::kSync}});
      for (int earlier = 0; earlier <= graph; ++earlier) test.steps.push_back(replay(earlier, 2));
    }
    run.run(test);
  }
}

// An engine pads a batch to its graph's size with whatever the buffer holds. From one replay to the next the NaN rows
// move up by one, so every row is a real one just after it was padding.
void padded_graph(CheckRun& run) {
  for (const Subject& subject : run.layers({split_prone(run)})) {
    for (const std::int64_t m : run.counts(run.reduced() ? Counts{1, 8} : Counts{1, 8, 32})) {
      const Step padded = subject.step(Op::kCapture, m, {.family = XFamily::kNonFinite});
      run.run({.plans = {subject.weights}, .steps = {padded, replay(0, 12)}});
    }
  }
}

// A server passes 2^16 calls within minutes, and a narrow counter of calls then wraps.
void long_run(CheckRun& run) {
  const std::optional<Subject> smallest = run.smallest_shape();
  Subject subject = smallest ? *smallest : run.layers().front();
  if (smallest && !run.reduced()) subject = split_prone(run);
  const bool slow = run.traits().needs_warm_up || (run.reduced() && !smallest);
  const std::int64_t calls = run.options().small ? 260 : (slow ? 4200 : 66000);
  run.note(std::to_string(calls) + " calls at each M");
  Case test{.plans = {subject.weights}, .steps = {{.op = Op::kPrepare}}};
  for (const std::int64_t m : slow ? Counts{8} : Counts{8, 1}) {
    const Step step{.repeats = calls, .call = subject.call(m, {.family = kDense})};
    test.steps.insert(test.steps.end(), {step, {.op = Op::kSync}});
  }
  run.run(test);
}

void two_streams(CheckRun& run) {
  // Threads on two cores need many calls to meet at all.
  const std::int64_t repeats = run.options().small ? 2 : 100;
  for (const Subject& subject : run.layers({split_prone(run)})) {
    for (const std::int64_t m : ordering_counts(run)) {
      run.run({.plans = {subject.weights},
               .steps = {{.repeats = repeats, .call = subject.call(m, {.family = XFamily::kOnes})},
                         {.stream = 1, .repeats = repeats, .call = subject.call(m, {.family = XFamily::kMinusOnes})}}});
    }
  }
}

void late_producer(CheckRun& run) {
  for (const Subject& subject : run.layers({split_prone(run)})) {
    for (const std::int64_t m : overlap_counts(run)) {
      for (const bool bias : {false, true}) {
        if (bias && (run.traits().workload_only || run.traits().no_bias)) continue;
        const Step step{.repeats = 4, .call = subject.call(m, {.bias = bias, .late_x = true})};
        run.run({.plans = {subject.weights}, .steps = {step}});
      }
    }
  }
}

// The late producer gives the consumer time to be queued behind the call.
void early_consumer(CheckRun& run) {
  for (const Subject& subject : run.layers({split_prone(run)})) {
    for (const std::int64_t m : overlap_counts(run)) {
      const Step step{.repeats = 4, .call = subject.call(m, {.late_x = true, .early_consumer = true})};
      run.run({.plans = {subject.weights}, .steps = {step}});
    }
  }
}

void queued(CheckRun& run) {
  for (const Subject& layer : run.layers({split_prone(run)})) {
    const Subject subject = layer.with(WeightFamily::kIntegers);
    const Counts counts = ordering_counts(run);
    Case test = subject.calls(counts, {.family = XFamily::kIntegers});
    for (Step& step : test.steps) step.repeats = (run.replays() + std::ssize(counts) - 1) / std::ssize(counts);
    test.memory_traffic = true;
    run.run(test);
  }
}

}  // namespace thinmm::conformance::checks
