#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "perf/tune/range_split.hpp"
#include "perf/tune/tuner.hpp"

namespace thinmm::perf {
namespace {

using testing::ElementsAre;
using testing::Field;

// Times that follow from a route's name.
class KnownBench final : public RouteBench {
 public:
  std::vector<std::string> candidates(std::int64_t /*m*/, bool with_cublaslt) override {
    std::vector<std::string> routes{"stream:width=8", "stream:width=16", "stream:width=32", "plain:width=64"};
    if (with_cublaslt) routes.emplace_back("cublaslt:id=1");
    return routes;
  }

  std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort /*effort*/) override {
    std::vector<double> times;
    for (const std::string& route : routes) {
      const auto has = [&](const char* field) { return route.find(field) != std::string::npos; };
      double time = 10;
      if (has("width=8")) time = m == 49 ? 20 : 9.9;  // best at all but one M
      if (has("width=32")) time = INFINITY;
      if (has("plain")) time = 11;
      if (has("cublaslt")) time = 12;
      times.push_back(time - (has("pace=93") && has("lead=250") ? 0.8 : 0));
    }
    return times;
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

TEST(TuneSearch, AtPrefillKeepsOnlyWhatBeatsTheHeuristicAtEveryProbe) {
  class Bench final : public RouteBench {
    std::vector<std::string> candidates(std::int64_t /*m*/, bool /*with_cublaslt*/) override {
      return {"wide:width=256", "wide:width=192", "cublaslt"};
    }
    std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort /*effort*/) override {
      const std::map<std::string, double> at_m{
          {"wide:width=256", m == 1089 ? 101 : 92}, {"wide:width=192", 97}, {"cublaslt", 100}};
      std::vector<double> times(routes.size());
      std::ranges::transform(routes, times.begin(), [&](const std::string& route) { return at_m.at(route); });
      return times;
    }
  } bench;
  TunedRange tuned{.range = {1025, 1152, 1152}};
  tuned.ranking = rank_routes(bench, tuned.range, 24);
  EXPECT_THAT(tuned.ranking.finalists,
              ElementsAre(Field(&TimedRoute::route, "wide:width=192"), Field(&TimedRoute::route, "cublaslt")));
  TunedRange with_a_wrong_winner = tuned;
  choose_routes(tuned, [](const std::string& /*route*/) { return ""; });
  EXPECT_THAT(tuned.chosen, ElementsAre(Field(&TimedRoute::route, "wide:width=192")));
  choose_routes(with_a_wrong_winner, [](const std::string& /*route*/) { return "wrong"; });
  EXPECT_THAT(with_a_wrong_winner.chosen, testing::IsEmpty());
}

// As the H200 times 8192 x 4096.
class UnevenBench final : public RouteBench {
 public:
  explicit UnevenBench(double plain_us = 21.6) : plain_us_(plain_us) {}

  std::vector<std::string> candidates(std::int64_t /*m*/, bool /*with_cublaslt*/) override {
    return {"plain:width=192"};
  }
  std::vector<double> time_us(const std::vector<std::string>& routes, std::int64_t m, Effort /*effort*/) override {
    const double heuristic = m % 16 < 2 ? 27.3 : 20.3;
    std::vector<double> times(routes.size());
    const double plain = m < 184 ? plain_us_ : 21.6;
    std::ranges::transform(routes, times.begin(), [&](auto& route) { return route == "cublaslt" ? heuristic : plain; });
    return times;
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
  using testing::FieldsAre;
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

TEST(TuneSearch, EditsOneFieldOfAName) {
  EXPECT_EQ(with_field("plain:width=64:warm=1:lead=4", "warm", 3), "plain:width=64:warm=3:lead=4");
  EXPECT_EQ(with_field("plain:width=64:warm=1", "warm", 0), "plain:width=64");
  EXPECT_EQ(with_field("plain:width=64", "pace", 8), "plain:width=64:pace=8");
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
