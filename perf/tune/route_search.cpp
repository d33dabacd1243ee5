#include "perf/tune/route_search.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace thinmm::perf {
namespace {

using Timings = std::vector<TimedRoute>;

constexpr Effort kScreen{.copies = 2, .rounds = 1};
constexpr Effort kRefine{.copies = 4, .rounds = 2};
constexpr Effort kFinal{.copies = kTuningCopies, .rounds = 5};
constexpr Effort kNeighbour{.copies = 3, .rounds = 3};

constexpr std::size_t kShortlistPerKind = 10;
constexpr std::size_t kFinalistsPerKind = 3;
constexpr double kContender = 1.2;  // of the best time; hints do not close a wider gap
constexpr double kNoise = 0.004;    // a smaller gain does not justify a hint
constexpr double kFocusWeight = 6;  // against 1 for each end of the range
// Below this cuBLASLt reads more bytes than the packed kernels and cannot win.
constexpr std::int64_t kLeastLibraryTokens = 33;

struct Axis {
  const char* key;
  std::vector<int> values;
};

std::vector<Axis> axes_of(const std::string& route, std::int64_t m) {
  const std::string kind = kind_of(route);
  if (kind == "cublaslt") return {};
  std::vector<Axis> axes{{"warm", {0, 1, 2, 3}}};
  if (kind != "stream" || route.find(":bulk=1") != std::string::npos) axes.push_back({"evict", {0, 1}});
  if (kind == "stream") {
    axes.push_back({"depth", {1, 2, 3, 4, 6}});
  } else {
    axes.insert(axes.end(), {{"depth", {3, 4, 6, 8}}, {"ahead", {0, 2, 4, 8}}});
    if (m > 32) axes.push_back({"order", {0, 1, 2, 4, 8, 16}});
  }
  return axes;
}

std::vector<std::string> names_of(const Timings& timings) {
  std::vector<std::string> names(timings.size());
  std::ranges::transform(timings, names.begin(), &TimedRoute::route);
  return names;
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
    // The stream kernel has the most shapes. Loading a cuBLASLt kernel takes far longer than timing it.
    const std::size_t limit = kind == "stream" ? 4 * count : (kind == "cublaslt" ? (count + 1) / 2 : count);
    if (kind != "general" && kept[kind]++ < limit) first.push_back(route);
  }
  return first;
}

// Tries each axis alone, then the best value of every axis together.
std::string refine(RouteBench& bench, const std::string& start, std::int64_t m) {
  const std::vector<Axis> axes = axes_of(start, m);
  if (axes.empty()) return start;
  std::set<std::string> variants{start};
  for (const Axis& axis : axes) {
    for (const int value : axis.values) variants.insert(with_field(start, axis.key, value));
  }
  const Timings ranked = measure(bench, {variants.begin(), variants.end()}, m, kRefine);
  std::map<std::string, double> time_of;
  for (const TimedRoute& timing : ranked) time_of[timing.route] = timing.time_us;

  std::string combined = start;
  for (const Axis& axis : axes) {
    double to_beat = time_of[start] * (1 - kNoise);
    for (const int value : axis.values) {
      const auto variant = time_of.find(with_field(start, axis.key, value));
      if (variant == time_of.end() || variant->second >= to_beat) continue;
      to_beat = variant->second;
      combined = with_field(combined, axis.key, value);
    }
  }
  if (combined == start) return start;
  return measure(bench, {combined, ranked.front().route, start}, m, kRefine).front().route;
}

Timings rank_over_range(RouteBench& bench, const std::vector<std::string>& routes, const TokenRange& range) {
  Timings finalists = measure(bench, routes, range.focus, kFinal);
  std::map<std::string, double> log_time;
  for (const TimedRoute& timing : finalists) log_time[timing.route] = kFocusWeight * std::log(timing.time_us);
  for (const std::int64_t m : probes_of(range)) {
    if (m == range.focus) continue;
    const std::vector<double> times = bench.time_us(names_of(finalists), m, kNeighbour);
    for (std::size_t i = 0; i < times.size(); ++i) log_time[finalists[i].route] += std::log(times[i]);
  }
  std::erase_if(finalists, [&](const TimedRoute& timing) { return !std::isfinite(log_time[timing.route]); });
  std::ranges::stable_sort(finalists, {}, [&](const TimedRoute& timing) { return log_time[timing.route]; });
  return finalists;
}

}  // namespace

std::vector<TokenRange> token_ranges(const reference::Layer& layer, const std::vector<std::int64_t>& loads) {
  constexpr std::int64_t kMostTokens = 4096;
  std::set<std::int64_t> ends{2, 8, 16, 32, 48, 64, 96, 128, 192, 256, 288, 384, 512, 768, 1024, 2048, kMostTokens};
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
  const std::set<std::int64_t> probes{range.least, range.focus, range.most};
  return {probes.begin(), probes.end()};
}

RouteRanking rank_routes(RouteBench& bench, const TokenRange& range, std::size_t breadth) {
  const std::int64_t m = range.focus;
  // Those that suit the range's top take all of it in as few tiles.
  const std::vector<std::string> candidates = bench.candidates(range.most, range.most >= kLeastLibraryTokens);
  RouteRanking ranking;
  ranking.screened = measure(bench, first_of_each_kind(candidates, breadth), m, kScreen);
  const Timings shortlist =
      measure(bench, names_of(best_of_each_kind(ranking.screened, kShortlistPerKind)), m, kRefine);
  std::set<std::string> finalists;
  for (const TimedRoute& timing : best_of_each_kind(shortlist, kFinalistsPerKind)) {
    const bool is_hopeless = timing.time_us > kContender * kContender * shortlist.front().time_us;
    finalists.insert(is_hopeless ? timing.route : refine(bench, timing.route, m));
  }
  ranking.finalists = rank_over_range(bench, {finalists.begin(), finalists.end()}, range);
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
