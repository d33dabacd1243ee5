// The perf stage: decides what to sample and when to stop.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "perf/floors/floors.hpp"
#include "perf/result/result.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

inline constexpr const char* kBuiltInFloors = "built in";

struct StageOptions {
  reference::Workload workload;
  std::optional<ModelStep> model;
  bool host = false;
  Mode mode = Mode::kCold;
  std::string baseline = "stock";
  std::string weights = "normal";  // as the reports describe them
  std::vector<FloorsEntry> floors;
  std::string floors_source;          // a user's file, or kBuiltInFloors
  std::optional<double> min_speedup;  // in place of the score's floor
  std::optional<double> replay_cost_us;
  // Sampling ends sooner if the intervals are tight, and takes up to three times as long while a floor is undecided.
  double seconds = 4;
  std::string plan = "default";  // one of plan_names()
  std::string distribution = "normal";
  bool sweep = false;
  std::uint64_t sweep_seed = 0;  // for its sizes above 257
  bool profile = false;
};

using Progress = std::function<void(const std::string& line)>;

// Throws only support::InputError: a side that crashes, hangs or refuses is a rejection.
Result run_stage(Sampler& sampler, const StageOptions& options, const Progress& progress);

}  // namespace thinmm::perf
