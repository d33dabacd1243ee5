// The workload's own calls.
#include <algorithm>
#include <array>
#include <string_view>

#include "conformance/checks.hpp"
#include "reference/data.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::Layer;

struct ChallengeTest {
  std::string_view layer;
  std::int64_t m = 0;
  XFamily family = XFamily::kNormal;
};

constexpr auto kChallengeTests = std::to_array<ChallengeTest>({{"qkv_gate", 1},
                                                               {"pooler", 7},
                                                               {"o", 33},
                                                               {"unpooler", 130},
                                                               {"unpooler", 5},
                                                               {"router", 8},
                                                               {"router", 9, XFamily::kOutliers},
                                                               {"qkv_gate", 512, XFamily::kOutliers},
                                                               {"unpooler", 1000, XFamily::kOutliers}});

// The host runs these at full size too.
std::vector<Subject> whole_layers(CheckRun& run) {
  if (run.options().small) return run.layers();
  std::vector<Subject> subjects;
  for (const Layer& layer : run.workload().projections()) subjects.push_back(run.whole(layer));
  return subjects;
}

Counts every_count(bool small) {
  if (small) return {1, 2, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257};
  Counts counts;
  for (std::int64_t m = 1; m <= 257; ++m) counts.push_back(m);
  counts.insert(counts.end(), {511, 512, 513, 1000});
  return counts;
}

// Each M starts at another row, so that a stale x or y is a wrong one. Faults cling to the first and the last row, so
// neither is a probe row, whose zeros would hide a lost term.
std::int64_t first_row_for(std::int64_t m) {
  std::int64_t first = m * 37;
  while (is_probe_row(XFamily::kNormal, first) || is_probe_row(XFamily::kNormal, first + m - 1)) ++first;
  return first % reference::kPoolRows;
}

}  // namespace

void challenge(CheckRun& run) {
  const std::vector<Subject> subjects = whole_layers(run);
  if (const Counts chosen = run.counts({}); !chosen.empty()) {
    run.note("outliers at the chosen M, in place of the nine tests");
    for (const Subject& subject : subjects) run.run(subject.calls(chosen, {.family = XFamily::kOutliers}));
    return;
  }
  // Where a workload lacks the challenge's layers, its own take turns.
  std::size_t turn = 0;
  for (const ChallengeTest& test : kChallengeTests) {
    const auto named = std::ranges::find_if(subjects, [&](const Subject& s) { return s.layer.name == test.layer; });
    const Subject& subject = named != subjects.end() ? *named : subjects[turn++ % subjects.size()];
    run.run(subject.calls({test.m}, {.family = test.family}));
  }
}

void scored(CheckRun& run) {
  for (const Subject& subject : whole_layers(run)) {
    for (const std::int64_t m : run.all_counts(run.workload().loads)) run.run(subject.calls({m}));
  }
}

void checkpoint(CheckRun& run) {
  for (const Layer& layer : run.workload().layers) {
    for (const reference::TensorSource& source : layer.sources) {
      Subject subject = run.whole(layer);
      subject.weights.source = source;
      run.run(subject.calls(run.reduced() ? Counts{8} : Counts{1, 16, 64}));
    }
  }
}

void every_m(CheckRun& run) {
  for (const Subject& subject : run.layers()) {
    for (const std::int64_t m : run.all_counts(every_count(run.options().small))) {
      run.run(subject.calls({m}, {.first_x = first_row_for(m)}));
    }
  }
}

void call_order(CheckRun& run) {
  const std::vector<Subject> subjects = run.layers();
  const Counts counts = run.counts({130, 1, 33, 8, 1, 1, 17, 64, 9, 16});
  for (std::size_t first = 0; first < subjects.size(); first += reference::kMaxPlans) {
    reference::Case test;
    const std::size_t plans = std::min<std::size_t>(subjects.size() - first, reference::kMaxPlans);
    for (std::size_t plan = 0; plan < plans; ++plan) test.plans.push_back(subjects[first + plan].weights);
    for (std::size_t i = 0; i < 10; ++i) {
      for (std::size_t plan = 0; plan < plans; ++plan) {
        const reference::Call how{.first_x = std::ssize(test.steps)};
        test.steps.push_back(subjects[first + plan].step(Op::kCall, counts[(i + plan) % counts.size()], how));
        test.steps.back().plan = static_cast<int>(plan);
      }
    }
    run.run(test);
  }
}

}  // namespace thinmm::conformance::checks
