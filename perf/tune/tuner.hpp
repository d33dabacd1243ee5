// Tunes a workload: ranks the routes for each layer and range of M, checks the winners, and writes the table.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "perf/tune/route_search.hpp"

namespace thinmm::perf {

struct TuneOptions {
  std::vector<std::int64_t> token_counts;  // only the ranges that hold one of these; empty for all
  std::size_t breadth = 24;
  std::uint64_t seed = 1;
  bool compact = false;  // only the routes that a compact plan can take
};

struct TunedRange {
  reference::Layer layer;
  TokenRange range;
  RouteRanking ranking;
  std::vector<TimedRoute> chosen;     // in the table's order
  std::vector<std::string> failures;  // of finalists that gave a wrong result

  // Whether it goes on where the other ends, for the same rows of the same matrix.
  [[nodiscard]] bool follows(const TunedRange& other) const {
    return layer.name == other.layer.name && range.least == other.range.most + 1 &&
           layer.rows_at(range.least) == layer.rows_at(other.range.most);
  }
};

struct Tuning {
  std::string card;
  int sms = 0;
  std::vector<TunedRange> ranges;
};

Tuning tune(harness::Worker& worker, const TuneOptions& options,
            const std::function<void(const TunedRange&)>& on_range);

// Why a route is wrong; empty if it is right.
using RouteCheck = std::function<std::string(const std::string& route)>;

// Fills in `chosen`: the best right route, then stand-ins until one reads the packed weights, as a compact plan must.
// A prefill range gets only what beats the heuristic, and no stand-ins: the cost model knows the exact M.
void choose_routes(TunedRange& tuned, const RouteCheck& check);

std::string format_table(const Tuning& tuning);
nlohmann::json timings_json(const Tuning& tuning);

}  // namespace thinmm::perf
