#include "perf/tune/tuner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "harness/client/run_case.hpp"
#include "perf/tune/compact_bench.hpp"
#include "perf/tune/range_merge.hpp"
#include "perf/tune/range_split.hpp"

namespace thinmm::perf {
namespace {

using nlohmann::json;

constexpr int kTableVersion = 1;
constexpr int kTimingsVersion = 1;

// Strictly, against FP64, at the range's probes.
std::string check_route(harness::Worker& worker, const TunedRange& tuned, const std::string& route,
                        std::uint64_t seed) {
  reference::Case test{.plans = {reference::weights_of(tuned.layer, seed)}};
  test.plans.front().route = route;
  for (const std::int64_t m : probes_of(tuned.range)) {
    test.steps.push_back({.call = {.m = m, .rows = tuned.layer.rows_at(m), .seed = seed}});
  }
  const harness::Verdict verdict = harness::run_case(worker, test);
  if (verdict.outcome == harness::Outcome::kPassed) return "";
  return verdict.message.empty() ? "it did not run" : verdict.message;
}

bool is_wanted(const TokenRange& range, const std::vector<std::int64_t>& token_counts) {
  return token_counts.empty() ||
         std::ranges::any_of(token_counts, [&](std::int64_t m) { return m >= range.least && m <= range.most; });
}

json as_json(const std::vector<TimedRoute>& timings) {
  json list = json::array();
  for (const TimedRoute& timing : timings) list.push_back({{"route", timing.route}, {"us", timing.time_us}});
  return list;
}

}  // namespace

void choose_routes(TunedRange& tuned, const RouteCheck& check) {
  std::set<std::string> kinds;
  for (const TimedRoute& finalist : tuned.ranking.finalists) {
    if (tuned.range.is_prefill() && finalist.route == kHeuristic) return;
    const std::string kind = kind_of(finalist.route);
    // Nothing that declines a plain route takes cuBLASLt's.
    if (kinds.contains(kind) || (kind == "cublaslt" && !kinds.empty())) continue;
    if (const std::string wrong = check(finalist.route); !wrong.empty()) {
      tuned.failures.push_back(fmt::format("{}: {}", finalist.route, wrong));
      continue;
    }
    tuned.chosen.push_back(finalist);
    kinds.insert(kind);
    if (tuned.range.is_prefill() || reads_packed(finalist.route)) return;
  }
}

Tuning tune(harness::Worker& worker, const TuneOptions& options,
            const std::function<void(const TunedRange&)>& on_range) {
  const json card = worker.request("tune.card", json::object(), 60);
  Tuning tuning{.card = card.at("name"), .sms = card.at("sms")};
  const reference::Workload& workload = worker.options().workload;
  std::set<std::tuple<reference::Dtype, std::int64_t, std::int64_t, std::int64_t, std::int64_t>> done;
  for (const reference::Layer& layer : workload.projections()) {
    std::unique_ptr<RouteBench> bench = make_worker_bench(worker, layer, options.seed);
    if (options.compact) bench = for_compact_plans(std::move(bench));
    const std::size_t first = tuning.ranges.size();
    const auto choose = [&](TunedRange& tuned) {
      choose_routes(tuned, [&](const std::string& route) { return check_route(worker, tuned, route, options.seed); });
      on_range(tuned);
    };
    for (const TokenRange& range : token_ranges(layer, workload.loads)) {
      if (!is_wanted(range, options.token_counts)) continue;
      if (!done.emplace(layer.dtype, layer.rows_at(range.most), layer.k, range.least, range.most).second) continue;
      for (const auto& [piece, ranking] :
           split_if_uneven(*bench, {range, rank_routes(*bench, range, options.breadth)})) {
        choose(tuning.ranges.emplace_back(TunedRange{.layer = layer, .range = piece, .ranking = ranking}));
      }
    }
    for (TunedRange* gap : close_gaps(*bench, std::span(tuning.ranges).subspan(first))) choose(*gap);
  }
  return tuning;
}

std::string format_table(const Tuning& tuning) {
  std::string text =
      fmt::format("# Written by thinmm tune.\nversion={}\ncard={}\nsms={}\n", kTableVersion, tuning.card, tuning.sms);
  const auto ends_entry = [](const TunedRange& a, const TunedRange& b) {
    return !b.follows(a) || names_of(a.chosen) != names_of(b.chosen);
  };
  const std::vector<TunedRange>& ranges = tuning.ranges;
  for (auto first = ranges.begin(); first != ranges.end();) {
    const auto last = std::min(std::adjacent_find(first, ranges.end(), ends_entry), ranges.end() - 1);
    const reference::Layer& layer = first->layer;
    if (first == ranges.begin() || (first - 1)->layer.name != layer.name) text += '\n';
    for (const TimedRoute& chosen : first->chosen) {
      text += fmt::format("dtype={} rows={} k={} m={}-{} route={}\n", dtype_name(layer.dtype),
                          layer.rows_at(last->range.most), layer.k, first->range.least, last->range.most, chosen.route);
    }
    first = last + 1;
  }
  return text;
}

json timings_json(const Tuning& tuning) {
  json ranges = json::array();
  for (const TunedRange& tuned : tuning.ranges) {
    ranges.push_back({{"layer", tuned.layer.name},
                      {"dtype", dtype_name(tuned.layer.dtype)},
                      {"n", tuned.layer.n},
                      {"rows", tuned.layer.rows_at(tuned.range.most)},
                      {"k", tuned.layer.k},
                      {"least_m", tuned.range.least},
                      {"most_m", tuned.range.most},
                      {"m", tuned.range.focus},
                      {"chosen", as_json(tuned.chosen)},
                      {"finalists", as_json(tuned.ranking.finalists)},
                      {"screened", as_json(tuned.ranking.screened)},
                      {"failures", tuned.failures}});
  }
  return {{"format", "thinmm-tune"},
          {"version", kTimingsVersion},
          {"card", tuning.card},
          {"sms", tuning.sms},
          {"ranges", ranges}};
}

}  // namespace thinmm::perf
