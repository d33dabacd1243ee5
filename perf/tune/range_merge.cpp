#include "perf/tune/range_merge.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "perf/tune/lags.hpp"

namespace thinmm::perf {
namespace {

constexpr std::int64_t kLongestGap = 128;
constexpr double kMergedCost = 1.02;
constexpr Effort kInAGap{.copies = 2 * kTuningCopies, .rounds = 1};

// Times only grow while the heuristic's launches stay the same, so the ends of each such group stand for it.
bool keeps_up(RouteBench& bench, const std::string& route, std::int64_t least, std::int64_t most) {
  const std::vector<std::size_t> launches = bench.launches(std::string(kHeuristic), least, most);
  std::map<std::size_t, TokenRange> groups;
  for (std::int64_t m = least; m <= most; ++m) {
    groups.try_emplace(launches.at(m - least), TokenRange{.least = m}).first->second.most = m;
  }
  std::set<std::int64_t> ends;
  for (const auto& [launch, group] : groups) ends.insert({group.least, group.most});
  return std::ranges::all_of(ends, [&](std::int64_t m) {
    std::vector<std::string> routes{route, std::string(kHeuristic)};
    if (const std::string compact = compact_route(bench, m); !compact.empty() && compact != route)
      routes.push_back(compact);
    const std::vector<double> times = bench.time_us(routes, m, kInAGap);
    return times[0] < kMergedCost * times[1] && (times.size() == 2 || times[0] <= with_noise(times[2]));
  });
}

}  // namespace

std::vector<TunedRange*> close_gaps(RouteBench& bench, std::span<TunedRange> ranges) {
  const auto has_entry = [](const TunedRange& tuned) { return !tuned.chosen.empty(); };
  const auto is_apart = [](const TunedRange& a, const TunedRange& b) { return !b.follows(a); };
  std::vector<TunedRange*> changed;
  for (auto before = ranges.begin(); before != ranges.end(); ++before) {
    const auto after = std::find_if(before + 1, ranges.end(), has_entry);
    if (!has_entry(*before) || !before->range.is_prefill() || after == ranges.end() || after == before + 1) continue;
    const std::string& route = before->chosen.front().route;
    const std::int64_t least = before->range.most + 1;
    const std::int64_t most = after->range.least - 1;
    if (after->chosen.front().route != route || most - least >= kLongestGap) continue;
    if (std::adjacent_find(before, after + 1, is_apart) != after + 1 || !keeps_up(bench, route, least, most)) continue;
    for (TunedRange& gap : std::span(before + 1, after)) {
      const double time_us = bench.time_us({route}, gap.range.focus, kInAGap).front();
      gap.ranking.finalists.insert(gap.ranking.finalists.begin(), {route, time_us});
      changed.push_back(&gap);
    }
  }
  return changed;
}

}  // namespace thinmm::perf
