#include "perf/stage/fit_floors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "perf/stage/summary.hpp"
#include "support/input_error.hpp"

namespace thinmm::perf {
namespace {

std::string names_of(const Floors& floors) {
  std::vector<std::string> names;
  if (floors.score) names.emplace_back("score");
  if (floors.large_matrices) names.emplace_back("large_matrices");
  if (floors.sweep) names.emplace_back("sweep");
  if (!floors.loads.empty()) names.emplace_back("loads");
  if (!floors.shapes.empty()) names.emplace_back("shapes");
  if (!floors.share_of_limit.empty()) names.emplace_back("share_of_limit");
  return fmt::to_string(fmt::join(names, ", "));
}

class Fitting {
 public:
  Fitting(const StageOptions& options, const RunConditions& run)
      : floors(select_floors(options.floors, run)), options_(&options) {
    for (int number = 0; const FloorsEntry& entry : options.floors) {
      ++number;
      const std::string why = entry.mismatch(run);
      if (!why.empty()) leave_out(fmt::format("entry {} ({})", number, names_of(entry.floors)), why);
    }
    const auto unmeasured = drop_unless(floors.loads, options.workload.loads, "loads");
    score_left_out = floors.score && !options.min_speedup && unmeasured > 0;
    drop_if(score_left_out, floors.score, "score", "it was set for other loads than these");
    drop_if(!options.sweep, floors.sweep, "sweep", "the run has no --sweep");
    drop_if(is_step(), floors.large_matrices, "large_matrices", kNoSingleLayers);
    drop_if(std::ranges::none_of(options.workload.layers, is_large), floors.large_matrices, "large_matrices",
            "the workload has no matrix of 16 MiB");
    if (options.host && !floors.share_of_limit.empty()) {
      leave_out("the floor of share_of_limit", "the host measures no limit");
      floors.share_of_limit.clear();
    }
    fit_by_layer(floors.shapes, "shapes");
    fit_by_layer(floors.share_of_limit, "share_of_limit");
  }

  Floors floors;
  std::vector<std::string> left_out;
  bool score_left_out = false;

 private:
  static constexpr const char* kNoSingleLayers = "--mode step times no single layers";

  [[nodiscard]] bool is_step() const { return options_->mode == Mode::kStep; }

  void leave_out(const std::string& name, const std::string& why) {
    left_out.push_back(name + " does not apply: " + why);
  }

  void drop_if(bool condition, std::optional<double>& floor, const char* name, const char* why) {
    if (!condition || !floor) return;
    leave_out(fmt::format("the floor {} = {}", name, *floor), why);
    floor.reset();
  }

  // Gives the number that it dropped.
  std::size_t drop_unless(FloorsByTokens& by_tokens, const std::vector<std::int64_t>& timed, const std::string& name) {
    std::vector<std::int64_t> dropped;
    for (const auto& [m, floor] : by_tokens) {
      if (std::ranges::count(timed, m) == 0) dropped.push_back(m);
    }
    for (const std::int64_t m : dropped) by_tokens.erase(m);
    if (!dropped.empty())
      leave_out(fmt::format("the floor of {} at M = {}", name, fmt::join(dropped, ", ")),
                "the run does not time that M");
    return dropped.size();
  }

  void fit_by_layer(FloorsByLayer& by_layer, const std::string& name) {
    if (is_step() && !by_layer.empty()) {
      leave_out("the floor of " + name, kNoSingleLayers);
      by_layer.clear();
    }
    FloorsByLayer timed;
    for (const reference::Layer& layer : options_->workload.layers) {
      FloorsByTokens& by_tokens = by_layer[layer.name];
      drop_unless(by_tokens, scored_tokens(options_->workload, layer, floors), name + "." + layer.name);
      if (!by_tokens.empty()) timed[layer.name] = by_tokens;
    }
    by_layer = timed;
  }

  const StageOptions* options_;
};

}  // namespace

FittedFloors fit_floors(const StageOptions& options, const std::string& card) {
  const Fitting fitting(options, {card, options.baseline, options.mode, options.plan, options.distribution});
  FittedFloors fitted{.floors = fitting.floors, .source = fitting.floors.empty() ? "" : options.floors_source};
  if (options.floors_source != kBuiltInFloors) {
    if (!options.floors.empty() && fitting.floors.empty()) {
      throw support::InputError(
          options.floors_source, 0,
          fmt::format("it would judge nothing in this run: {}", fmt::join(fitting.left_out, "; ")));
    }
    for (const std::string& line : fitting.left_out) fitted.warnings.push_back(options.floors_source + ": " + line);
  } else if (fitting.score_left_out) {
    fitted.warnings.emplace_back("the score's floor was set for other loads than these, and is not applied");
  }
  if (options.min_speedup) {
    fitted.floors.score = options.min_speedup;
    fitted.source += fitted.source.empty() ? "--min-speedup" : " and --min-speedup";
  }
  return fitted;
}

}  // namespace thinmm::perf
