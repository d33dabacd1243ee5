#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <map>
#include <regex>
#include <set>

#include "perf/tune/compact_bench.hpp"
#include "perf/tune/range_merge.hpp"
#include "perf/tune/range_split.hpp"
#include "perf/tune/tuner.hpp"

namespace thinmm::perf {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;

// Only the stream kernel has hints here.
class FakeBench : public RouteBench {
  virtual double time_of(const std::string& route, std::int64_t m) = 0;

  std::vector<double> time_us(const std::vector<std::string>& names, std::int64_t m, Effort /*effort*/) override {
    std::vector<double> times(names.size());
    std::ranges::transform(names, times.begin(), [&](const std::string& route) { return time_of(route, m); });
    return times;
  }
  std::vector<std::string> variants(const std::string& route, std::int64_t /*m*/, std::size_t group) override {
    if (group > 0 || kind_of(route) != "stream") return {};
    return {route + ":pace=93", route + ":pace=93:lead=250", route + ":lead=250"};
  }
};

// Below prefill every M is timed, and no launches are asked for.
class DecodeBench : public FakeBench {
  std::vector<std::size_t> launches(const std::string& /*route*/, std::int64_t least, std::int64_t /*most*/) override {
    ADD_FAILURE() << "launches were asked for from M = " << least;
    return {};
  }
};

// Times that follow from a route's name.
class KnownBench final : public DecodeBench {
 public:
  std::vector<std::string> routes(std::int64_t /*m*/, bool with_cublaslt) override {
    std::vector<std::string> routes{"stream:width=8", "stream:width=16", "stream:width=32", "plain:width=64"};
    if (with_cublaslt) routes.emplace_back("cublaslt:id=1");
    return routes;
  }

  double time_of(const std::string& route, std::int64_t m) override {
    const auto has = [&](const char* field) { return route.find(field) != std::string::npos; };
    double time = 10;
    if (has("width=8")) time = m == 49 ? 20 : 9.9;  // best at all but one M
    if (has("width=32")) time = INFINITY;
    if (has("plain")) time = 11;
    if (has("cublaslt")) time = 12;
    return time - (has("pace=93") && has("lead=250") ? 0.8 : 0);
  }
};

TEST(TuneRanges, CoverEveryMOnceAndEndWhereTheSliceDoes) {
  const reference::Layer layer{.n = 64, .k = 64, .slice = reference::Slice{.rows = 8, .up_to_m = 5}};
  std::int64_t next = 1;
  for (const TokenRange& range : token_ranges(layer, {1, 20})) {
    EXPECT_EQ(range.least, next);
    EXPECT_EQ(layer.rows_at(range.least), layer.rows_at(range.most));
    EXPECT_EQ(range.focus, range.least == 1 ? 1 : (range.least == 17 ? 20 : range.most));
    next = range.most + 1;
  }
  EXPECT_EQ(next, 8193);
}

TEST(TuneSearch, CombinesHintsAndPrefersWhatHoldsOverTheRange) {
  KnownBench bench;
  const RouteRanking ranking = rank_routes(bench, {33, 64, 64}, 10);
  ASSERT_FALSE(ranking.finalists.empty());
  EXPECT_EQ(ranking.finalists.front().route, "stream:width=16:pace=93:lead=250");
  EXPECT_DOUBLE_EQ(ranking.finalists.front().time_us, 9.2);
  EXPECT_EQ(ranking.screened.front().route, "stream:width=8");
  EXPECT_THAT(ranking.screened, testing::Not(testing::Contains(Field(&TimedRoute::route, "stream:width=32"))));
}

// Plain weights win everywhere, and one packed route overtakes the other at 300 tokens.
class PlainFirstBench final : public FakeBench {
 public:
  std::vector<std::string> routes(std::int64_t /*m*/, bool /*with_cublaslt*/) override {
    return {"plain:width=64", "packed:width=64", "wide:width=128"};
  }

  double time_of(const std::string& route, std::int64_t m) override {
    const bool is_ahead = kind_of(route) == (m < 300 ? "packed" : "wide");
    return !reads_packed(route) ? 10 : (is_ahead ? 20 : 21.5);
  }

  std::vector<std::size_t> launches(const std::string& /*route*/, std::int64_t least, std::int64_t most) override {
    return std::vector<std::size_t>(most - least + 1);
  }
};

TEST(TuneSearch, ACompactPlanGetsItsOwnBestRoutesWherePlainOnesWin) {
  const auto bench = for_compact_plans(std::make_unique<PlainFirstBench>());
  std::vector<std::pair<std::int64_t, std::string>> entries;
  for (const TokenRange& range : {TokenRange{49, 64, 64}, TokenRange{289, 320, 320}}) {
    for (const auto& [piece, ranking] : split_if_uneven(*bench, {range, rank_routes(*bench, range, 24)})) {
      TunedRange tuned{.range = piece, .ranking = ranking};
      choose_routes(tuned, [](const std::string&) { return ""; });
      for (const TimedRoute& chosen : tuned.chosen) entries.emplace_back(piece.most, chosen.route);
    }
  }
  EXPECT_THAT(entries, ElementsAre(FieldsAre(64, "packed:width=64"), FieldsAre(299, "packed:width=64"),
                                   FieldsAre(320, "wide:width=128")));
}

// As the H200 times 8192 x 4096.
class UnevenBench final : public DecodeBench {
 public:
  explicit UnevenBench(double plain_us = 21.6) : plain_us_(plain_us) {}

  std::vector<std::string> routes(std::int64_t /*m*/, bool /*with_cublaslt*/) override { return {"plain:width=192"}; }
  double time_of(const std::string& route, std::int64_t m) override {
    if (route == "cublaslt") return m % 16 < 2 ? 27.3 : 20.3;
    return m < 184 ? plain_us_ : 21.6;
  }

 private:
  double plain_us_;  // below 184 tokens
};

TEST(TuneSearch, KeepsAHeuristicThatIsSlowOnlyAtAndAfterRoundSizes) {
  UnevenBench bench;
  EXPECT_THAT(rank_routes(bench, {161, 192, 192}, 24).finalists,
              ElementsAre(Field(&TimedRoute::route, "cublaslt"), Field(&TimedRoute::route, "plain:width=192")));
}

std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> winners(RouteBench& bench, const TokenRange& range) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> found;
  for (const auto& [piece, ranking] : split_if_uneven(bench, {range, rank_routes(bench, range, 24)})) {
    found.emplace_back(piece.least, piece.most, kind_of(ranking.finalists.front().route));
    EXPECT_EQ(ranking.screened.empty(), piece.focus != range.focus);
  }
  return found;
}

TEST(TuneSplit, GivesEachStretchOfAnUnevenRangeItsOwnWinner) {
  // Whether it loses to the heuristic by 6% or by 2%.
  for (const double plain_us : {21.6, 20.7}) {
    UnevenBench uneven(plain_us);
    EXPECT_THAT(winners(uneven, {161, 192, 192}),
                ElementsAre(FieldsAre(161, 161, "plain"), FieldsAre(162, 175, "cublaslt"), FieldsAre(176, 177, "plain"),
                            FieldsAre(178, 191, "cublaslt"), FieldsAre(192, 192, "plain")));
  }
  KnownBench even;
  EXPECT_THAT(winners(even, {33, 64, 64}), ElementsAre(FieldsAre(33, 64, "stream")));
}

TEST(TuneSplit, NeverPutsAPlainRouteWhereAPackedOneIsFaster) {
  class Bench final : public DecodeBench {
    std::vector<std::string> routes(std::int64_t /*m*/, bool /*with_cublaslt*/) override {
      return {"plain:width=64", "wide:width=160"};
    }
    double time_of(const std::string& route, std::int64_t m) override {
      const std::map<std::string, double> by_kind{{"plain", 20}, {"wide", m < 140 ? 19.6 : 22}, {"cublaslt", 25}};
      return by_kind.at(kind_of(route));
    }
  } bench;
  EXPECT_THAT(winners(bench, {129, 160, 160}), ElementsAre(FieldsAre(129, 139, "wide"), FieldsAre(140, 160, "plain")));
}

// The heuristic takes 100 us, but 120 with the kernel that it chooses at some M.
class PrefillBench final : public FakeBench {
 public:
  std::set<std::int64_t> slow_kernel_at;
  std::function<double(const std::string& route, std::int64_t m)> own_us;
  std::function<std::string(std::int64_t m)> best_estimate = [](std::int64_t /*m*/) { return "wide:width=256"; };
  std::set<std::int64_t> timed;

  std::vector<std::string> routes(std::int64_t m, bool /*with_cublaslt*/) override {
    return {"plain:width=128", best_estimate(m)};
  }
  double time_of(const std::string& route, std::int64_t m) override {
    timed.insert(m);
    if (route == "cublaslt") return slow_kernel_at.contains(m) ? 120 : 100;
    return route == "plain:width=128" ? 130 : own_us(route, m);
  }
  std::vector<std::size_t> launches(const std::string& /*route*/, std::int64_t least, std::int64_t most) override {
    std::vector<std::size_t> by_m;
    for (std::int64_t m = least; m <= most; ++m) by_m.push_back(slow_kernel_at.count(m));
    return by_m;
  }

  // The entries for 4097 to 4608 tokens.
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> entries(const std::string& wrong_route = "") {
    const TokenRange whole{4097, 4608, 4608};
    const auto choose = [&](TunedRange& tuned) {
      choose_routes(tuned, [&](const std::string& route) { return route == wrong_route ? "wrong" : ""; });
    };
    std::vector<TunedRange> ranges;
    for (const auto& [piece, ranking] : split_if_uneven(*this, {whole, rank_routes(*this, whole, 24)})) {
      choose(ranges.emplace_back(TunedRange{.range = piece, .ranking = ranking}));
    }
    for (TunedRange* gap : close_gaps(*this, ranges)) choose(*gap);
    std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> found;
    const std::string table = format_table({.ranges = ranges});
    const std::regex entry(R"( m=(\d+)-(\d+) route=(\S+))");
    for (std::sregex_iterator match(table.begin(), table.end(), entry), end; match != end; ++match) {
      found.emplace_back(std::stoi(match->str(1)), std::stoi(match->str(2)), match->str(3));
    }
    return found;
  }
};

TEST(TunePrefill, FindsEverySlowMOfTheHeuristicWithoutTimingThemAll) {
  PrefillBench bench;
  bench.slow_kernel_at = {4111, 4300, 4301, 4302, 4303, 4320};
  bench.own_us = [](const std::string& /*route*/, std::int64_t /*m*/) { return 104; };
  EXPECT_THAT(bench.entries(),
              ElementsAre(FieldsAre(4111, 4111, "wide:width=256"), FieldsAre(4300, 4303, "wide:width=256"),
                          FieldsAre(4320, 4320, "wide:width=256")));
  EXPECT_LT(bench.timed.size(), 30U);
}

TEST(TunePrefill, JoinsEntriesAcrossShortGapsThatCostUnderTwoPercent) {
  PrefillBench bench;
  bench.slow_kernel_at = {4128, 4160, 4192, 4224, 4480};
  bench.own_us = [](const std::string& /*route*/, std::int64_t m) { return m > 4192 && m < 4225 ? 102.5 : 101.5; };
  EXPECT_THAT(bench.entries(),
              ElementsAre(FieldsAre(4128, 4192, "wide:width=256"), FieldsAre(4224, 4224, "wide:width=256"),
                          FieldsAre(4480, 4480, "wide:width=256")));
}

TEST(TunePrefill, LeavesAGapInWhichACompactPlanWouldLose) {
  PrefillBench bench;
  bench.slow_kernel_at = {4128, 4160};
  bench.best_estimate = [](std::int64_t m) { return m > 4128 && m < 4160 ? "wide:width=352" : "wide:width=256"; };
  bench.own_us = [](const std::string& route, std::int64_t /*m*/) { return route == "wide:width=352" ? 100 : 101.5; };
  EXPECT_THAT(bench.entries(), testing::SizeIs(2));
}

TEST(TunePrefill, EndsAnEntryWhereItsRouteNeedsAnotherWave) {
  PrefillBench bench;
  bench.own_us = [](const std::string& /*route*/, std::int64_t m) { return m <= 4269 ? 95 : 105; };
  EXPECT_THAT(bench.entries(), ElementsAre(FieldsAre(4097, 4269, "wide:width=256")));
  EXPECT_THAT(bench.entries("wide:width=256"), testing::IsEmpty());
}

TEST(TunePrefill, TriesTheRouteThatACompactPlanTakesInEachQuarter) {
  PrefillBench bench;
  bench.best_estimate = [](std::int64_t m) { return m <= 4224 ? "wide:width=352" : "wide:width=256"; };
  bench.own_us = [](const std::string& route, std::int64_t m) {
    return route == "wide:width=352" && m <= 4224 ? 94 : 104;
  };
  EXPECT_THAT(bench.entries(), ElementsAre(FieldsAre(4097, 4224, "wide:width=352")));
}

TEST(TunePrefill, LeavesTheHeuristicOnlyForAGain) {
  PrefillBench bench;
  bench.own_us = [](const std::string& /*route*/, std::int64_t /*m*/) { return 99.5; };
  EXPECT_THAT(bench.entries(), testing::IsEmpty());
  bench.own_us = [](const std::string& /*route*/, std::int64_t /*m*/) { return 98; };
  EXPECT_THAT(bench.entries(), ElementsAre(FieldsAre(4097, 4608, "wide:width=256")));
}

TEST(TuneTable, LeavesOutAWrongRouteAndEndsWithAPackedOne) {
  TunedRange tuned{.layer = {.name = "q", .n = 64, .k = 128}, .range = {33, 48, 48}};
  tuned.ranking.finalists = {{"plain:width=32"}, {"cublaslt:id=1"},   {"cublaslt:id=2"},
                             {"plain:width=64"}, {"packed:width=48"}, {"stream:width=32"}};
  choose_routes(tuned, [](const std::string& route) { return route == "plain:width=32" ? "one element is off" : ""; });
  EXPECT_THAT(tuned.failures, ElementsAre("plain:width=32: one element is off"));
  EXPECT_THAT(format_table({.card = "Some Card", .sms = 7, .ranges = {tuned}}),
              testing::EndsWith("version=1\ncard=Some Card\nsms=7\n\n"
                                "dtype=bf16 rows=64 k=128 m=33-48 route=cublaslt:id=1\n"
                                "dtype=bf16 rows=64 k=128 m=33-48 route=plain:width=64\n"
                                "dtype=bf16 rows=64 k=128 m=33-48 route=packed:width=48\n"));
}

}  // namespace
}  // namespace thinmm::perf
