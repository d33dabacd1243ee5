// Experts of every size, under every routing and in every layout.
#include <algorithm>

#include "conformance/checks.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Experts;

// A reduced run gets stand-ins, which keep what the sizes leave over a multiple of 32.
std::vector<Subject> scored_experts(CheckRun& run) {
  std::vector<Subject> subjects;
  for (reference::Layer layer : run.workload().expert_layers()) {
    Experts& experts = *layer.experts;
    if (run.reduced() && stored_rows(experts) * layer.k > std::int64_t{1} << 20U) {
      run.note("on small stand-ins for the layers");
      layer.name += " stand-in";
      layer.n = layer.k = 64 + (layer.k % 32);
      experts = {std::min<std::int64_t>(experts.count, 16), 32 + (experts.inner % 32),
                 std::min<std::int64_t>(experts.top_k, 16), experts.activation};
    }
    subjects.push_back(run.whole(layer));
  }
  if (!subjects.empty()) return subjects;
  run.note("on a built-in layer, as the workload has no experts");
  return {run.reduced() ? run.experts(64, {8, 32, 2}) : run.experts(1024, {32, 384, 4})};
}

// From one token to more than a tile for an expert.
void run_routings(CheckRun& run, std::initializer_list<Routing> routings) {
  const Subject subject = run.reduced() ? run.experts(16, {12, 24, 3}) : run.experts(264, {12, 136, 3});
  const Counts counts = run.counts(run.reduced() ? Counts{1, 8, 140} : Counts{1, 2, 3, 8, 33, 140, 700});
  for (const Routing routing : routings) {
    run_on_both_routes(run, subject.calls(counts, {.family = kDense, .routing = routing}));
    // Each of the first tokens alone, for kernels that serve few tokens in a way of their own.
    reference::Case alone = subject.calls({1}, {.family = kDense, .routing = routing});
    alone.steps.front().repeats = 16;
    run_on_both_routes(run, alone);
  }
}

}  // namespace

void run_on_both_routes(CheckRun& run, reference::Case test) {
  run.run(test);
  if (!run.traits().ours || run.worker().options().device == harness::DeviceKind::kHost) return;
  test.plans.front().batch_invariant = true;
  run.run(test);
}

harness::Verdict run_with_probes(CheckRun& run, reference::Case test) {
  const harness::Verdict verdict = run.run(test);
  if (verdict.outcome != harness::Outcome::kPassed || run.options().level != reference::Level::kStrict) return verdict;
  test.plans.front().experts->probe = reference::Probe::kActivation;
  run.run(test);
  return verdict;
}

Subject small_experts(const CheckRun& run) {
  return run.reduced() ? run.experts(16, {4, 16, 2}) : run.experts(64, {4, 32, 2});
}

// Kernels work on 128 columns of gate and up and on 256 rows of down, and may split an inner size of 2048 and more.
std::vector<Subject> expert_sizes(const CheckRun& run) {
  std::vector<Subject> subjects{run.experts(8, {1, 8, 1}),     run.experts(96, {3, 192, 2}),
                                run.experts(192, {2, 96, 1}),  run.experts(704, {3, 8, 3}),
                                run.experts(8, {4, 704, 2}),   run.experts(16, {2, 2056, 2}),
                                run.experts(8, {1024, 16, 8}), run.experts(24, {70, 8, 33})};
  if (run.reduced()) return subjects;
  subjects.insert(subjects.end(), {run.experts(256, {16, 128, 4}), run.experts(704, {5, 704, 2}),
                                   run.experts(4104, {3, 96, 2}), run.experts(264, {2, 4104, 1})});
  return subjects;
}

void experts_scored(CheckRun& run) {
  for (const Subject& subject : scored_experts(run)) {
    for (const Routing routing : {Routing::kUniform, Routing::kSkewed}) {
      // The largest first, whose reference then serves the others.
      Counts counts = run.all_counts(run.workload().loads);
      std::ranges::reverse(counts);
      for (const std::int64_t m : counts) run.run(subject.calls({m}, {.routing = routing}));
    }
  }
}

void experts_sizes(CheckRun& run) {
  const Counts counts = run.counts(run.reduced() ? Counts{1, 3, 9} : Counts{1, 2, 3, 5, 8, 17, 64, 300});
  for (const Subject& subject : expert_sizes(run)) run_on_both_routes(run, subject.calls(counts, {.family = kDense}));
  run.run(run.experts(8, {2, 8, 2}).calls({0, 3}, {.family = kDense}));
  // More than 2^17 slots, at which libthinmm's workspace stops growing.
  run.run(run.experts(8, {40, 8, 33}).calls({4100}, {.family = kDense}));
}

// Every token has the same experts, so each M is also the number of an expert's tokens.
void experts_every_m(CheckRun& run) {
  Counts counts;
  for (std::int64_t m = 1; m <= (run.options().small ? 9 : 512); m += m < 256 ? 1 : 16) counts.push_back(m);
  run_with_probes(run,
                  small_experts(run).calls(run.all_counts(counts), {.family = kDense, .routing = Routing::kOneExpert}));
}

void experts_routing(CheckRun& run) {
  run_routings(
      run, {Routing::kOneExpert, Routing::kSkewed, Routing::kEmptyExperts, Routing::kRepeated, Routing::kZeroWeights});
  const auto one_slot = run.reduced() ? run.experts(16, {20, 8, 1}) : run.experts(264, {20, 136, 1});
  // Runs of 7 to 257 tokens, each with an expert of its own.
  run_on_both_routes(run, one_slot.calls({456, 1512}, {.family = kDense, .routing = Routing::kTileEdges}));
  run_on_both_routes(run, one_slot.calls({7, 8, 9, 15, 16, 17, 127, 128, 129, 257},
                                         {.family = kDense, .routing = Routing::kOneExpert}));
}

void experts_padding(CheckRun& run) {
  run_routings(run, {Routing::kEmptySlots, Routing::kPadded});
  // A Python candidate gets ids as the engines make them.
  if (run.traits().takes(Routing::kStrayIds)) run_routings(run, {Routing::kStrayIds});
}

void experts_layout(CheckRun& run) {
  Subject subject = run.reduced() ? run.experts(24, {3, 16, 2}) : run.experts(264, {3, 136, 2});
  const Counts counts = run.counts({1, 9, 130});
  run_on_both_routes(
      run, subject.calls(counts, {.family = kDense, .x = {.pad = 8, .offset = 24}, .y = {.pad = 40, .offset = 8}}));
  run_on_both_routes(run, subject.calls(counts, {.family = kDense, .y_before = 7.0F}));
  subject.weights.layout.at_page_end = true;
  run_on_both_routes(run,
                     subject.calls(counts, {.family = kDense, .x = {.at_page_end = true}, .y = {.at_page_end = true}}));
  subject.weights.compact = true;
  if (!run.traits().no_flags) run_on_both_routes(run, subject.calls(counts, {.family = kDense}));
}

}  // namespace thinmm::conformance::checks
