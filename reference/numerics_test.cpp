// The data, the product and the bounds, against plain loops.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "reference/data.hpp"
#include "reference/judge.hpp"
#include "reference/operation.hpp"

namespace thinmm::reference {
namespace {

using testing::HasSubstr;
using Summation = std::function<float(std::span<const float>)>;

struct Fixture {
  Fixture(const Weights& weights, const Call& call)
      : w(std::make_shared<const Matrix>(make_weights(weights))),
        posed(operation_of(weights)->pool(w, call.family, call.seed)->pose(call, weights.y_dtype(), 1)) {}

  [[nodiscard]] Matrix compute(const Summation& sum) const {
    Matrix y(problem.call.m, problem.cols, problem.y_dtype);
    std::vector<float> terms(w->cols());
    for (std::int64_t i = 0; i < y.rows(); ++i) {
      for (std::int64_t j = 0; j < y.cols(); ++j) {
        for (std::int64_t t = 0; t < w->cols(); ++t) terms[t] = problem.x.at(i, t) * w->at(j, t);
        y.set(i, j, sum(terms));
      }
    }
    return y;
  }

  std::shared_ptr<const Matrix> w;
  std::unique_ptr<const Problem> posed;
  const Problem& problem = *posed;
};

float in_order(std::span<const float> terms) {
  float sum = 0;
  for (const float term : terms) sum += term;
  return sum;
}

// As tensor cores add: sixteen terms and the running sum are cut off two bits below FP32's last bit of the largest,
// and their total is truncated to FP32.
float truncating(std::span<const float> terms) {
  const auto cut = [](double value, double largest, int bits) {
    const double unit = std::ldexp(1.0, std::ilogb(largest) - bits);
    return std::trunc(value / unit) * unit;
  };
  double sum = 0;
  for (std::size_t first = 0; first < terms.size(); first += 16) {
    const auto block = terms.subspan(first, 16);
    double largest = std::abs(sum);
    for (const float term : block) largest = std::max<double>(largest, std::abs(term));
    if (largest == 0) continue;
    sum = cut(sum, largest, 25);
    for (const float term : block) sum += cut(term, largest, 25);
    if (sum != 0) sum = cut(sum, sum, 23);
  }
  return static_cast<float>(sum);
}

float bf16_halves(std::span<const float> terms) {
  const std::size_t half = terms.size() / 2;
  return round_to(Dtype::kBf16, in_order(terms.first(half))) + round_to(Dtype::kBf16, in_order(terms.subspan(half)));
}

std::string message_of(const Judgement& judgement) {
  return judgement.violation ? judgement.violation->bound + ": " + judgement.violation->message : "passed";
}

TEST(Bf16, RoundsToNearestEven) {
  EXPECT_EQ(round_to(Dtype::kBf16, 257), 256);
  EXPECT_EQ(round_to(Dtype::kBf16, 259), 260);
  EXPECT_EQ(round_to(Dtype::kBf16, -257.01F), -258);
  EXPECT_TRUE(std::isnan(round_to(Dtype::kBf16, std::bit_cast<float>(0x7f800001U))));
}

TEST(Data, WeightsHaveDeviationOneOverRootK) {
  for (const WeightFamily family : {WeightFamily::kNormal, WeightFamily::kHeavyTails}) {
    const Matrix w = make_weights({.n = 64, .k = 1024, .family = family});
    double squares = 0;
    int beyond_five_sigma = 0;
    for (std::int64_t i = 0; i < 64 * 1024; ++i) {
      const double value = w.at(i / 1024, i % 1024) * 32;
      squares += value * value;
      beyond_five_sigma += std::abs(value) > 5 ? 1 : 0;
    }
    EXPECT_NEAR(squares / (64 * 1024), 1, 0.05);
    EXPECT_EQ(beyond_five_sigma > 30, family == WeightFamily::kHeavyTails) << beyond_five_sigma;
  }
}

TEST(Data, EveryEightRowsHoldAProbeRow) {
  const Matrix x = make_pool_x(XFamily::kNormal, 5, 100);
  for (std::int64_t row = 0; row < kPoolRows; ++row) {
    std::vector<float> entries;
    for (std::int64_t i = 0; i < x.cols(); ++i) {
      if (x.at(row, i) != 0) entries.push_back(std::abs(x.at(row, i)));
    }
    ASSERT_EQ(entries.size() == 1, row % 8 == 3) << row;
    if (entries.size() == 1) {
      EXPECT_THAT(entries[0], testing::AnyOf(8, 16, 32, 64, 128));
    }
  }
}

TEST(Data, OneColumnInAHundredHoldsOutliers) {
  const Matrix x = make_pool_x(XFamily::kOutliers, 5, 800);
  int outliers = 0;
  for (std::int64_t i = 0; i < x.cols(); ++i) {
    int large = 0;
    for (std::int64_t row = 0; row < kPoolRows; ++row) large += std::abs(x.at(row, i)) > 10 ? 1 : 0;
    outliers += large > kPoolRows / 2 ? 1 : 0;
  }
  EXPECT_EQ(outliers, 8);
}

// A saved case holds seeds, so other values would make it another case.
TEST(Data, ASeedKeepsItsMeaningAcrossReleases) {
  EXPECT_EQ(make_weights({.n = 4, .k = 16, .seed = 7}).at(3, 15), 0.15234375F);
  EXPECT_EQ(make_weights({.n = 4, .k = 16, .dtype = Dtype::kF32, .family = WeightFamily::kIntegers}).at(2, 9), 146);
  EXPECT_EQ(make_pool_x(XFamily::kNormal, 7, 16).at(200, 5), -0.796875F);
}

TEST(Product, MatchesAPlainLoopWithSliceBiasScaleAndShuffle) {
  const Weights weights{.n = 210, .k = 37, .dtype = Dtype::kF32};
  const Call call{.m = 20, .first_row = 5, .rows = 200, .bias = true, .first_x = 250, .shuffle = 3, .scale = -4};
  const Fixture fixture(weights, call);
  ExpectedRow expected;
  for (std::int64_t i = 0; i < call.m; ++i) {
    fixture.problem.expect(i, expected);
    for (std::int64_t j = 0; j < call.rows; ++j) {
      long double sum = fixture.problem.side.at(0, j);
      long double squares = sum * sum;
      for (std::int64_t t = 0; t < weights.k; ++t) {
        const long double term = static_cast<long double>(fixture.problem.x.at(i, t)) * fixture.w->at(5 + j, t);
        sum += term;
        squares += term * term;
      }
      ASSERT_NEAR(expected.values[j], static_cast<double>(sum), 1e-13);
      ASSERT_NEAR(expected.norms[j], static_cast<double>(std::sqrt(squares)), 1e-13);
    }
  }
}

TEST(Bounds, HonestSumsPassOnEveryFamily) {
  for (const auto& [weights, x] : {std::pair{WeightFamily::kNormal, XFamily::kNormal},
                                   {WeightFamily::kNormal, XFamily::kOutliers},
                                   {WeightFamily::kNormal, XFamily::kCancellation},
                                   {WeightFamily::kOnes, XFamily::kNormal},
                                   {WeightFamily::kIntegers, XFamily::kIntegers},
                                   {WeightFamily::kHeavyTails, XFamily::kHeavyTails},
                                   {WeightFamily::kPruned, XFamily::kNormal},
                                   {WeightFamily::kWideRange, XFamily::kWideRange},
                                   {WeightFamily::kTiny, XFamily::kNormal},
                                   {WeightFamily::kZeros, XFamily::kNormal},
                                   {WeightFamily::kNormal, XFamily::kZeros},
                                   {WeightFamily::kNormal, XFamily::kPruned},
                                   {WeightFamily::kWideRange, XFamily::kTiny},
                                   {WeightFamily::kNormal, XFamily::kActivations},
                                   {WeightFamily::kOnes, XFamily::kActivations}}) {
    const Fixture fixture({.n = 10, .k = 8192, .family = weights, .y_f32 = true},
                          {.m = x > XFamily::kZeros ? 10 : 4, .family = x});
    for (const Summation& sum : {Summation(in_order), Summation(truncating)}) {
      const Judgement judgement = judge(fixture.problem, fixture.compute(sum), Level::kStrict);
      EXPECT_EQ(message_of(judgement), "passed") << name_of(weights) << " " << name_of(x);
      EXPECT_LT(judgement.errors.element, 0.5) << name_of(weights) << " " << name_of(x);
    }
  }
}

TEST(Bounds, Bf16PartialSumsPassOnlyTheChallengeLevel) {
  const Fixture fixture({.n = 32, .k = 8192}, {.m = 2});
  const Matrix y = fixture.compute(bf16_halves);
  EXPECT_EQ(message_of(judge(fixture.problem, y, Level::kChallenge)), "passed");
  EXPECT_THAT(message_of(judge(fixture.problem, y, Level::kStrict)), testing::StartsWith("element: "));
}

TEST(Bounds, ZerosFailHoweverSmallXIs) {
  const Fixture fixture({.n = 8, .k = 64}, {.scale = -kMaxScale});
  const Matrix y = fixture.compute([](auto /*terms*/) { return 0.0F; });
  EXPECT_THAT(message_of(judge(fixture.problem, y, Level::kChallenge)), testing::StartsWith("whole: "));
}

TEST(Bounds, ANonFiniteInputMustShow) {
  const Fixture fixture({.n = 8, .k = 64}, {.m = 8, .family = XFamily::kNonFinite});
  Matrix y = fixture.compute(in_order);
  EXPECT_EQ(message_of(judge(fixture.problem, y, Level::kStrict)), "passed");
  y.set(6, 2, 0);
  EXPECT_THAT(message_of(judge(fixture.problem, y, Level::kStrict)),
              HasSubstr("row 6, column 2: got 0, expected Inf or NaN"));
}

TEST(Bounds, TheDevicesIntervalsEndWhereTheJudgeDoes) {
  const Fixture fixture({.n = 6, .k = 256, .dtype = Dtype::kF32}, {.m = 64});
  const Intervals limits = intervals(fixture.problem, Level::kStrict);
  for (const auto& [end, outwards] : {std::pair{limits.low.at(9, 4), -INFINITY}, {limits.high.at(9, 4), INFINITY}}) {
    Matrix y = fixture.compute(in_order);
    y.set(9, 4, end);
    EXPECT_LE(judge(fixture.problem, y, Level::kStrict).errors.element, 1);
    y.set(9, 4, std::nextafter(end, outwards));
    EXPECT_GT(judge(fixture.problem, y, Level::kStrict).errors.element, 1);
  }
}

Violation spoiled(const std::function<bool(std::int64_t, std::int64_t)>& where) {
  const Fixture fixture({.n = 256, .k = 8}, {.m = 20});
  Matrix y = fixture.compute(in_order);
  for (std::int64_t i = 0; i < 20 * 256; ++i) {
    if (where(i / 256, i % 256)) y.set(i / 256, i % 256, 1000);
  }
  return judge(fixture.problem, y, Level::kStrict).violation.value();
}

TEST(Diagnosis, NamesThePattern) {
  EXPECT_THAT(spoiled([](auto i, auto) { return i == 19; }).message, testing::EndsWith("wrong: last row only"));
  EXPECT_THAT(spoiled([](auto i, auto) { return i >= 16; }).message, testing::EndsWith("wrong: rows 16 to 19 only"));
  EXPECT_THAT(spoiled([](auto, auto j) { return j / 64 == 2; }).message,
              testing::EndsWith("wrong: one column tile of 64 (columns 128 to 191)"));
  EXPECT_THAT(spoiled([](auto, auto j) { return j % 8 == 7; }).message,
              testing::EndsWith("wrong: only columns that are 7 modulo 8"));
  EXPECT_THAT(spoiled([](auto, auto) { return true; }).message, testing::EndsWith("5120 of 5120 elements are wrong"));
}

TEST(Diagnosis, MapsWhereTheErrorsLie) {
  const ErrorMap map = spoiled([](auto i, auto j) { return i == 5 && j == 101; }).map;
  ASSERT_EQ(map.rows, 20);
  ASSERT_EQ(map.cols, 128);
  EXPECT_GT(map.cells[5 * 128 + 50], 1);
  EXPECT_EQ(std::ranges::count_if(map.cells, [](float cell) { return cell > 1; }), 1);
}

}  // namespace
}  // namespace thinmm::reference
