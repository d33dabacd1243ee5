#include "perf/worker/sketch.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "reference/data.hpp"

namespace thinmm::perf {
namespace {

using reference::Dtype;

constexpr std::int64_t kM = 8;
constexpr std::int64_t kN = 48;
constexpr std::int64_t kK = 200;

using Spoil = std::function<double(double y, std::int64_t row, std::int64_t column)>;

// Of a y that is stored transposed, at each scale of x.
std::string verdict_on(Dtype dtype, const Spoil& spoil) {
  const reference::Matrix weights = reference::make_weights({.n = kN + 5, .k = kK, .dtype = dtype});
  const Sketch sketch = make_sketch(weights, kN, 7);
  std::vector<std::uint16_t> x(kM * kK);
  reference::Matrix y(kN, kM, dtype);
  Tally tally;
  const WatchedCall call{x.data(), y.data(), kM, kK, kN, 1, kM, dtype, sketch.columns.data(), sketch.gain, 7, &tally};
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    write_x_on_host(call, seed);
    for (std::int64_t i = 0; i < kM * kN; ++i) {
      double sum = 0;
      for (std::int64_t k = 0; k < kK; ++k)
        sum += double{reference::from_bf16(x[(i / kN * kK) + k])} * weights.at(i % kN, k);
      y.set(i % kN, i / kN, static_cast<float>(spoil(sum, i / kN, i % kN)));
    }
    verify_on_host(call, seed);
    EXPECT_TRUE(std::isnan(y.at(kN - 1, kM - 1)));
  }
  return judge_tally(tally, dtype).value_or(Rejection{.message = "right"}).message;
}

TEST(Sketch, HoldsOutputsToTheBoundOfTheirType) {
  const auto scaled = [](double factor) { return [=](double y, auto...) { return y * factor; }; };
  EXPECT_EQ(verdict_on(Dtype::kBf16, scaled(1.005)), "right");
  EXPECT_THAT(verdict_on(Dtype::kBf16, scaled(1.015)), ::testing::HasSubstr("relative error"));
  EXPECT_EQ(verdict_on(Dtype::kF32, scaled(1.00005)), "right");
  EXPECT_THAT(verdict_on(Dtype::kF32, scaled(1.00015)), ::testing::HasSubstr("relative error"));
}

TEST(Sketch, SeesOneBadElement) {
  const auto one_times = [](double factor) {
    return [=](double y, std::int64_t row, std::int64_t column) { return row == 5 && column == 47 ? y * factor : y; };
  };
  EXPECT_THAT(verdict_on(Dtype::kBf16, one_times(-1)), ::testing::HasSubstr("off by more"));
  EXPECT_THAT(verdict_on(Dtype::kBf16, one_times(INFINITY)), ::testing::HasSubstr("not finite"));
}

TEST(Sketch, XIsStandardNormalAtScaleOne) {
  constexpr int kCount = 100'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    const double x = reference::from_bf16(x_element(0, i));
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.015);
  EXPECT_NEAR(squares / kCount, 1, 0.015);
}

}  // namespace
}  // namespace thinmm::perf
