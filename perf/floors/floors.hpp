// The least speedups that a run must show. docs/timing.md describes the file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perf/result/result.hpp"
#include "reference/workload.hpp"

namespace thinmm::perf {

using FloorsByTokens = std::map<std::int64_t, double>;
using FloorsByLayer = std::map<std::string, FloorsByTokens>;

struct Floors {
  std::optional<double> score;
  std::optional<double> large_matrices;
  std::optional<double> sweep;
  FloorsByTokens loads;
  FloorsByLayer shapes;
  FloorsByLayer share_of_limit;  // these are no speedups, and hold whatever the baseline

  [[nodiscard]] bool empty() const {
    return !score && !large_matrices && !sweep && loads.empty() && shapes.empty() && share_of_limit.empty();
  }
  [[nodiscard]] std::optional<double> of_load(std::int64_t m) const;
  [[nodiscard]] std::optional<double> of_shape(const std::string& layer, std::int64_t m) const;
  [[nodiscard]] std::optional<double> of_share(const std::string& layer, std::int64_t m) const;
};

// What decides which entries a run gets, beside its workload.
struct RunConditions {
  std::string card;
  std::string baseline = "stock";
  Mode mode = Mode::kCold;
  std::string plan = "default";
  std::string distribution = "normal";
};

// Floors and the runs they are for. An empty name stands for any.
struct FloorsEntry {
  std::string card;
  std::string baseline;
  Mode mode = Mode::kCold;
  Floors floors;
  std::string other_workload;  // the one that it names, unless that is the run's
  std::string plan;
  std::string distribution;

  // Why it is not for that run, or empty if it is.
  [[nodiscard]] std::string mismatch(const RunConditions& run) const;
};

// The flags that --plan can give a candidate's plans.
const std::vector<std::string>& plan_names();
// Of the weights that --distribution can generate.
const std::vector<std::string>& distribution_names();

// Throws support::InputError.
std::vector<FloorsEntry> parse_floors(std::string_view text, const std::string& source_name,
                                      const reference::Workload& workload);

// Those of our own library; none unless the workload's layers are those of the built-in workload of its name. Its
// layers of one operation get the floors of single layers. An entry that names no distribution is for normal weights.
std::vector<FloorsEntry> builtin_floors(const reference::Workload& workload);

// All entries that match, a later one overriding an earlier.
Floors select_floors(const std::vector<FloorsEntry>& entries, const RunConditions& run);

// A floors file below the lower ends of result's intervals: the score by margin, loads by one and a half times that
// and shapes, which vary most from card to card, by three times.
std::string derive_floors(const Result& result, double margin);

}  // namespace thinmm::perf
