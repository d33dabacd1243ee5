#include "perf/tune/route_search.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "perf/tune/lags.hpp"

namespace thinmm::perf {
namespace {

using Timings = std::vector<TimedRoute>;

// Graphs of one route differ more than the replays of one graph, so copies come before rounds.
constexpr Effort kScreen{.copies = 3, .rounds = 1};
constexpr Effort kVary{.copies = kTuningCopies, .rounds = 1};
constexpr Effort kRefine{.copies = 2 * kTuningCopies, .rounds = 1};
constexpr Effort kFinal{.copies = 4 * kTuningCopies, .rounds = 2};

constexpr std::size_t kShortlistPerKind = 6;
constexpr std::size_t kFinalistsPerKind = 2;
constexpr std::size_t kRetestedVariants = 3;
constexpr double kContender = 1.1;   // of the best time
constexpr double kRefinable = 1.06;  // hints do not close a wider gap
constexpr double kFocusShare = 0.7;  // of the verdict on a range
constexpr double kCliffWeight = 3;
// No gain elsewhere makes up for a steeper one. The route stays, as a stand-in.
constexpr double kSteepestCliff = 0.03;
constexpr double kBehindTheRest = 10;
constexpr std::int64_t kProbeStep = 16;
// Below this cuBLASLt reads more bytes than the packed kernels and cannot win.
constexpr std::int64_t kLeastCublasLtTokens = 33;

// Without those that declined.
Timings fastest_first(const std::vector<std::string>& routes, const std::vector<double>& times) {
  Timings timings;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    if (std::isfinite(times[i])) timings.push_back({routes[i], times[i]});
  }
  std::ranges::stable_sort(timings, {}, &TimedRoute::time_us);
  return timings;
}

Timings measure(RouteBench& bench, const std::vector<std::string>& routes, std::int64_t m, Effort effort) {
  return fastest_first(routes, bench.time_us(routes, m, effort));
}

// A kind's best always stays: a compact plan needs a packed route even where a plain one is faster.
Timings best_of_each_kind(const Timings& ranked, std::size_t count) {
  std::map<std::string, std::size_t> kept;
  Timings best;
  for (const TimedRoute& timing : ranked) {
    const std::size_t before = kept[kind_of(timing.route)]++;
    if (before == 0 || (before < count && timing.time_us < kContender * ranked.front().time_us)) best.push_back(timing);
  }
  return best;
}

std::vector<std::string> first_of_each_kind(const std::vector<std::string>& routes, std::size_t count) {
  std::map<std::string, std::size_t> kept;
  std::vector<std::string> first;
  for (const std::string& route : routes) {
    const std::string kind = kind_of(route);
    // Loading a cuBLASLt kernel takes far longer than timing it.
    const std::size_t limit =
        kind == "cublaslt" ? std::max<std::size_t>(count / 2, std::min(count, kShortlistPerKind)) : count;
    if (kept[kind]++ < limit) first.push_back(route);
  }
  return first;
}

// The fastest of many noisy times flatters its route, so the best few are timed again.
std::string refine(RouteBench& bench, std::string route, std::int64_t m) {
  for (std::size_t group = 0;; ++group) {
    const std::vector<std::string> variants = bench.variants(route, m, group);
    if (variants.empty()) return route;
    std::vector<std::string> best = names_of(measure(bench, variants, m, kVary));
    best.resize(std::min(best.size(), kRetestedVariants));
    best.insert(best.begin(), route);
    route = measure(bench, best, m, kFinal).front().route;
  }
}

// What the probes of a range show of one finalist.
struct Record {
  double mean = 0;  // of the logarithm of its time
  double worst_cliff = 0;
  bool is_in_doubt = false;  // as the one route for all of the range
  bool is_best_rival = false;
};

// The heuristic's fastest rival, and the fastest that a compact plan can take if that beats the heuristic too.
std::set<std::string> best_rivals(const Timings& ranked) {
  std::set<std::string> rivals;
  bool is_ahead = true;
  for (const TimedRoute& timing : ranked) {
    if (timing.route == kHeuristic) {
      is_ahead = false;
    } else if (rivals.empty() || (is_ahead && reads_packed(timing.route))) {
      rivals.insert(timing.route);
    }
    if (reads_packed(timing.route)) break;
  }
  return rivals;
}

std::map<std::string, Record> probe(RouteBench& bench, const std::vector<std::string>& names, const TokenRange& range) {
  const std::vector<std::int64_t> probes = probes_of(range);
  const auto heuristic = static_cast<std::size_t>(std::ranges::find(names, kHeuristic) - names.begin());
  std::map<std::string, Record> records;
  for (const std::int64_t m : probes) {
    const std::vector<double> times = bench.time_us(names, m, range.is_prefill() ? kVary : kRefine);
    // A cliff is where a route loses to what the user would have had without us.
    const double stock = heuristic < names.size() ? times[heuristic] : kContender * std::ranges::min(times);
    const std::vector<double> lags = lags_of(times);
    for (std::size_t i = 0; i < names.size(); ++i) {
      Record& record = records[names[i]];
      record.mean += std::log(times[i]) / static_cast<double>(probes.size());
      record.worst_cliff = std::max(record.worst_cliff, std::log(times[i] / with_noise(stock)));
      // At prefill the heuristic changes between the probes, and only a wide lead over it is safe.
      const bool is_close = range.is_prefill() && kContender * times[i] > stock;
      record.is_in_doubt |= is_close || lags[i] > kSteepestCliff || loses_to_compact(names, times, i);
    }
    for (const std::string& rival : best_rivals(fastest_first(names, times))) records[rival].is_best_rival = true;
  }
  return records;
}

RouteRanking rank_over_range(RouteBench& bench, const std::vector<std::string>& routes, const TokenRange& range) {
  Timings finalists = measure(bench, routes, range.focus, range.is_prefill() ? kVary : kFinal);
  std::map<std::string, Record> records = probe(bench, names_of(finalists), range);
  const bool has_heuristic = records.contains(std::string(kHeuristic));
  const auto verdict = [&](const TimedRoute& timing) {
    const Record& record = records[timing.route];
    const bool is_too_steep = has_heuristic && record.worst_cliff > kSteepestCliff;
    return (kFocusShare * std::log(timing.time_us)) + ((1 - kFocusShare) * record.mean) +
           (kCliffWeight * record.worst_cliff) + (is_too_steep ? kBehindTheRest : 0);
  };
  std::erase_if(finalists, [&](const TimedRoute& timing) {
    const bool is_needless = range.is_prefill() && timing.route != kHeuristic && !records[timing.route].is_best_rival;
    return is_needless || !std::isfinite(verdict(timing));
  });
  std::ranges::stable_sort(finalists, {}, verdict);
  return {.finalists = finalists, .is_uneven = !finalists.empty() && records[finalists.front().route].is_in_doubt};
}

}  // namespace

std::vector<std::string> names_of(const Timings& timings) {
  std::vector<std::string> names(timings.size());
  std::ranges::transform(timings, names.begin(), &TimedRoute::route);
  return names;
}

std::vector<TokenRange> token_ranges(const reference::Layer& layer, const std::vector<std::int64_t>& loads) {
  constexpr std::int64_t kMostTokens = 8192;
  std::set<std::int64_t> ends{2, 8, 16, 32, 48, 64, 96, 128, 160, 192, 224, 240, 256};
  // The best tile changes with the number of waves, so each octave of prefill is cut in eight.
  for (std::int64_t octave = kMostDecodeTokens; octave < kMostTokens; octave *= 2) {
    for (std::int64_t eighths = 9; eighths <= 16; ++eighths) ends.insert(octave * eighths / 8);
  }
  if (layer.slice) ends.insert(std::min(layer.slice->up_to_m, kMostTokens));
  std::vector<TokenRange> ranges;
  std::int64_t least = 1;
  for (const std::int64_t most : ends) {
    const auto load = std::ranges::find_if(loads, [&](std::int64_t m) { return m >= least && m <= most; });
    ranges.push_back({least, most, load != loads.end() ? *load : most});
    least = most + 1;
  }
  return ranges;
}

std::vector<std::int64_t> probes_of(const TokenRange& range) {
  std::set<std::int64_t> probes{range.least, range.focus, range.most};
  const std::int64_t step = range.is_prefill() ? std::max(kProbeStep, (range.most - range.least + 3) / 4) : kProbeStep;
  for (std::int64_t m = range.least; m < range.most; m += step) {
    probes.insert(m);
    // The heuristic can be slow just after a round size and at one, and fast just before.
    if (range.most >= kLeastCublasLtTokens) probes.insert(std::min(m + step - 2, range.most));
  }
  return {probes.begin(), probes.end()};
}

std::vector<TokenRange> quarters_of(const TokenRange& range) {
  const std::int64_t step = (range.most - range.least + 4) / 4;
  std::vector<TokenRange> quarters;
  for (std::int64_t least = range.least; least <= range.most; least += step) {
    const std::int64_t most = std::min(least + step - 1, range.most);
    quarters.push_back({least, most, most});
  }
  return quarters;
}

RouteRanking rank_routes(RouteBench& bench, const TokenRange& range, std::size_t breadth) {
  const std::int64_t m = range.focus;
  // Those that suit the range's top take all of it in as few tiles.
  const std::vector<std::string> routes = bench.routes(range.most, range.most >= kLeastCublasLtTokens);
  const Timings screened =
      measure(bench, first_of_each_kind(routes, range.is_prefill() ? (breadth + 5) / 6 : breadth), m, kScreen);
  const Timings shortlist = measure(bench, names_of(best_of_each_kind(screened, kShortlistPerKind)), m, kRefine);
  std::set<std::string> finalists;
  // What the others have to beat at every M.
  if (range.most >= kLeastCublasLtTokens) finalists.emplace(kHeuristic);
  for (const TimedRoute& timing : best_of_each_kind(shortlist, kFinalistsPerKind)) {
    if (range.is_prefill() && timing.time_us > kContender * shortlist.front().time_us) continue;
    // Hints change little where the tensor cores are the limit.
    const bool is_settled = timing.time_us > kRefinable * shortlist.front().time_us || range.is_prefill();
    finalists.insert(is_settled ? timing.route : refine(bench, timing.route, m));
  }
  if (range.is_prefill()) {
    for (const TokenRange& quarter : quarters_of(range)) finalists.insert(compact_route(bench, quarter.most));
    finalists.erase("");
  }
  RouteRanking ranking = rank_over_range(bench, {finalists.begin(), finalists.end()}, range);
  ranking.screened = screened;
  return ranking;
}

std::string compact_route(RouteBench& bench, std::int64_t m) {
  const std::vector<std::string> ranked = bench.routes(m, false);
  const auto best = std::ranges::find_if(ranked, reads_packed);
  return best == ranked.end() ? "" : *best;
}

std::string kind_of(const std::string& route) { return route.substr(0, route.find(':')); }

bool reads_packed(const std::string& route) {
  const std::string kind = kind_of(route);
  return kind != "plain" && kind != "cublaslt";
}

}  // namespace thinmm::perf
