// Many verified replays of each of libthinmm's routes, and nothing else.
#include <set>

#include "conformance/checks.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::conformance::checks {
namespace {

// A forced route, and a number of tokens that it serves.
struct Soaked {
  Subject subject;
  std::int64_t m = 0;
};

// 0 if it declines them all.
std::int64_t first_served(CheckRun& run, const Subject& subject) {
  for (const std::int64_t m : {16, 8, 1, 64, 256}) {
    reference::Case test = subject.calls({m});
    if (run.attempt(run.worker(), test).outcome != harness::Outcome::kSkipped) return m;
  }
  return 0;
}

// This shard's routes, each on the first format that lists it.
std::vector<Soaked> routes_to_soak(CheckRun& run) {
  using reference::WeightFamily;
  const Subject bf16 = run.shape(72, 2056);
  std::set<std::string> seen;
  std::vector<Soaked> soaked;
  for (Subject subject : {bf16.with(WeightFamily::kPruned), bf16.with(WeightFamily::kWideRange),
                          run.shape(72, 2056, reference::Dtype::kF32)}) {
    for (const std::string& route : harness::list_routes(run.worker(), subject.weights)) {
      if (!seen.insert(route).second || std::ssize(seen) % run.options().shards != run.options().shard) continue;
      subject.weights.route = route;
      if (const std::int64_t m = first_served(run, subject); m > 0) soaked.push_back({subject, m});
    }
  }
  run.note(std::to_string(soaked.size()) + " of " + std::to_string(seen.size()) + " routes");
  return soaked;
}

}  // namespace

// A small kernel leaves most of the GPU idle, so each stream replays a route of its own.
void soak(CheckRun& run) {
  using reference::Op;
  const std::vector<Soaked> soaked = routes_to_soak(run);
  for (std::size_t first = 0; first < soaked.size(); first += reference::kMaxStreams) {
    const int count = static_cast<int>(std::min<std::size_t>(soaked.size() - first, reference::kMaxStreams));
    reference::Case test;
    for (int i = 0; i < count; ++i) {
      const auto& [subject, m] = soaked[first + static_cast<std::size_t>(i)];
      test.plans.push_back(subject.weights);
      test.steps.push_back({.op = Op::kCapture, .plan = i, .stream = i, .graph = i, .call = subject.call(m)});
    }
    for (int i = 0; i < count; ++i) test.steps.push_back({.op = Op::kReplay, .graph = i, .repeats = run.replays()});
    run.run(test);
  }
}

}  // namespace thinmm::conformance::checks
