// Finds the fastest routes for one layer over one range of M. docs/tuning.md gives the method.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perf/tune/route_bench.hpp"

namespace thinmm::perf {

inline constexpr std::int64_t kMostDecodeTokens = 256;
inline constexpr std::string_view kHeuristic = "cublaslt";

struct TokenRange {
  std::int64_t least = 1;
  std::int64_t most = 1;
  std::int64_t focus = 1;  // where routes are screened: a load of the workload, or else `most`

  bool operator==(const TokenRange&) const = default;

  [[nodiscard]] bool is_prefill() const { return least > kMostDecodeTokens; }
};

// Ranges that cover M from 1 to 8192, cut where the kernels' tiles end and where the layer's slice does.
std::vector<TokenRange> token_ranges(const reference::Layer& layer, const std::vector<std::int64_t>& loads);

// The focus, the range's ends, and the first M and one of the last of each tile of 16, or of each quarter of a long
// range.
std::vector<std::int64_t> probes_of(const TokenRange& range);

// Of a prefill range. The cost model gives a compact plan one route for each.
std::vector<TokenRange> quarters_of(const TokenRange& range);

struct TimedRoute {
  std::string route;
  double time_us = 0;  // at the focus
};

struct RouteRanking {
  // Best over the whole range first. At prefill, only the heuristic and its best rivals.
  std::vector<TimedRoute> finalists;
  std::vector<TimedRoute> screened;
  bool is_uneven = false;  // the first may not be the right route for all of the range
};

std::vector<std::string> names_of(const std::vector<TimedRoute>& timings);

// `breadth` is how many routes of each kind of kernel are screened.
RouteRanking rank_routes(RouteBench& bench, const TokenRange& range, std::size_t breadth);

// What a compact plan takes where no table lists a packed route, as at prefill. Empty if the weights do not pack.
std::string compact_route(RouteBench& bench, std::int64_t m);

// A route's name is its kind and then fields, as in "stream:width=8:along=8".
std::string kind_of(const std::string& route);
bool reads_packed(const std::string& route);

}  // namespace thinmm::perf
