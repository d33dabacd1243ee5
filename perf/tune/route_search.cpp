#include "perf/tune/route_search.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string_view>
#include <utility>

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
constexpr double kNoiseUs = 0.15;    // of a probe
constexpr double kCliffWeight = 3;
// No gain elsewhere makes up for a steeper one. The route stays, as a stand-in.
constexpr double kSteepestCliff = 0.03;
constexpr double kBehindTheRest = 10;
constexpr double kLeastWin = 0.99;  // of the heuristic's time, at every probe of a prefill range
constexpr std::int64_t kProbeStep = 16;
// Below this cuBLASLt reads more bytes than the packed kernels and cannot win.
constexpr std::int64_t kLeastLibraryTokens = 33;

struct Axis {
  const char* key;
  std::vector<int> values;
};

// The hints of one group are varied together, as they depend on each other.
std::vector<std::vector<Axis>> axes_of(const std::string& route) {
  const std::string kind = kind_of(route);
  if (kind == "cublaslt") return {};
  if (kind == "stream") return {{{"pace", {0, 90, 93, 95, 97, 100}}, {"lead", {0, 250, 500}}}};
  const std::vector<Axis> caching{{"warm", {0, 1, 2}}, {"evict", {0, 1}}};
  if (kind == "wide") return {{{"pace", {0, 85, 95, 105}}, {"lead", {0, 300}}}, {{"warm", {0, 1}}, {"evict", {0, 1}}}};
  if (kind == "plain") return {{{"pace", {0, 65, 80, 105}}, {"lead", {0, 250}}}, caching};
  return {{{"pace", {0, 78, 84, 90, 93, 96, 99}}, {"lead", {0, 200, 400}}}, caching};
}

// Fastest first, without those that declined.
Timings measure(RouteBench& bench, const std::vector<std::string>& routes, std::int64_t m, Effort effort) {
  const std::vector<double> times = bench.time_us(routes, m, effort);
  Timings timings;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    if (std::isfinite(times[i])) timings.push_back({routes[i], times[i]});
  }
  std::ranges::stable_sort(timings, {}, &TimedRoute::time_us);
  return timings;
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

std::vector<std::string> first_of_each_kind(const std::vector<std::string>& candidates, std::size_t count) {
  std::map<std::string, std::size_t> kept;
  std::vector<std::string> first;
  for (const std::string& route : candidates) {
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
  for (const std::vector<Axis>& group : axes_of(route)) {
    std::vector<std::string> variants{route};
    for (const Axis& axis : group) {
      for (const std::string& variant : std::exchange(variants, {})) {
        for (const int value : axis.values) variants.push_back(with_field(variant, axis.key, value));
      }
    }
    std::vector<std::string> best = names_of(measure(bench, variants, m, kVary));
    best.resize(std::min(best.size(), kRetestedVariants));
    best.insert(best.begin(), route);
    route = measure(bench, best, m, kFinal).front().route;
  }
  return route;
}

RouteRanking rank_over_range(RouteBench& bench, const std::vector<std::string>& routes, const TokenRange& range) {
  // Long calls back to back make the card throttle.
  Timings finalists = measure(bench, routes, range.focus, range.is_prefill() ? kRefine : kFinal);
  const std::vector<std::int64_t> probes = probes_of(range);
  std::map<std::string, double> mean;  // of the logarithm of its time
  std::map<std::string, double> worst_cliff;
  std::map<std::string, double> worst_lag;
  std::set<std::string> unproven;
  for (const TimedRoute& timing : finalists) mean[timing.route] = kFocusShare * std::log(timing.time_us);
  const std::vector<std::string> names = names_of(finalists);
  const auto heuristic = static_cast<std::size_t>(std::ranges::find(names, kHeuristic) - names.begin());
  for (const std::int64_t m : probes) {
    const std::vector<double> times = bench.time_us(names, m, kRefine);
    // A cliff is where a route loses to what the user would have had without us.
    const double edge = (heuristic < names.size() ? times[heuristic] : kContender * std::ranges::min(times)) + kNoiseUs;
    const std::vector<double> lags = lags_of(times);
    for (std::size_t i = 0; i < names.size(); ++i) {
      worst_lag[names[i]] = std::max(worst_lag[names[i]], lags[i]);
      mean[names[i]] += (1 - kFocusShare) * std::log(times[i]) / static_cast<double>(probes.size());
      worst_cliff[names[i]] = std::max(worst_cliff[names[i]], std::log(times[i] / edge));
      if (range.is_prefill() && i != heuristic && heuristic < names.size() && times[i] > kLeastWin * times[heuristic]) {
        unproven.insert(names[i]);
      }
    }
  }
  const auto verdict = [&](const TimedRoute& timing) {
    const double cliff = worst_cliff[timing.route];
    const bool is_too_steep = heuristic < names.size() && cliff > kSteepestCliff;
    return mean[timing.route] + kCliffWeight * cliff + (is_too_steep ? kBehindTheRest : 0);
  };
  std::erase_if(finalists, [&](const TimedRoute& timing) {
    return !std::isfinite(verdict(timing)) || unproven.contains(timing.route);
  });
  std::ranges::stable_sort(finalists, {}, verdict);
  const bool lags = !finalists.empty() && worst_lag[finalists.front().route] > kSteepestCliff;
  return {.finalists = finalists, .is_uneven = lags && !range.is_prefill()};
}

}  // namespace

std::vector<std::string> names_of(const Timings& timings) {
  std::vector<std::string> names(timings.size());
  std::ranges::transform(timings, names.begin(), &TimedRoute::route);
  return names;
}

std::vector<double> lags_of(const std::vector<double>& times) {
  const double edge = std::ranges::min(times) + kNoiseUs;
  std::vector<double> lags(times.size());
  std::ranges::transform(times, lags.begin(), [&](double time) { return (time / edge) - 1; });
  return lags;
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
    if (range.most >= kLeastLibraryTokens) probes.insert(std::min(m + step - 2, range.most));
  }
  return {probes.begin(), probes.end()};
}

RouteRanking rank_routes(RouteBench& bench, const TokenRange& range, std::size_t breadth) {
  const std::int64_t m = range.focus;
  // Those that suit the range's top take all of it in as few tiles.
  const std::vector<std::string> candidates = bench.candidates(range.most, range.most >= kLeastLibraryTokens);
  const Timings screened =
      measure(bench, first_of_each_kind(candidates, range.is_prefill() ? (breadth + 5) / 6 : breadth), m, kScreen);
  const Timings shortlist = measure(bench, names_of(best_of_each_kind(screened, kShortlistPerKind)), m, kRefine);
  std::set<std::string> finalists;
  // What the others have to beat at every M.
  if (range.most >= kLeastLibraryTokens) finalists.emplace(kHeuristic);
  for (const TimedRoute& timing : best_of_each_kind(shortlist, kFinalistsPerKind)) {
    if (range.is_prefill() && timing.time_us > kContender * shortlist.front().time_us) continue;
    // Hints change little where the tensor cores are the limit.
    const bool is_settled = timing.time_us > kRefinable * shortlist.front().time_us || range.is_prefill();
    finalists.insert(is_settled ? timing.route : refine(bench, timing.route, m));
  }
  RouteRanking ranking = rank_over_range(bench, {finalists.begin(), finalists.end()}, range);
  ranking.screened = screened;
  return ranking;
}

std::string kind_of(const std::string& route) { return route.substr(0, route.find(':')); }

std::string with_field(const std::string& route, const std::string& key, int value) {
  const std::string prefix = ":" + key + "=";
  const std::size_t begin = std::min(route.find(prefix), route.size());
  const std::size_t end = std::min(route.find(':', begin + 1), route.size());
  return route.substr(0, begin) + (value != 0 ? prefix + std::to_string(value) : "") + route.substr(end);
}

}  // namespace thinmm::perf
