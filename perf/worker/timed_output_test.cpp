#include "perf/worker/timed_output.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "reference/operation.hpp"

namespace thinmm::perf {
namespace {

using reference::Dtype;

constexpr std::int64_t kM = 8;
constexpr std::int64_t kN = 48;

using Spoil = std::function<double(double y, std::int64_t row, std::int64_t column)>;

// Of a y that is stored transposed, at each scale of x.
std::string verdict_on(Dtype dtype, const Spoil& spoil, std::int64_t k = 200) {
  const auto operation = reference::operation_of({.n = kN + 5, .k = k, .dtype = dtype});
  const reference::Matrix weights = operation->weights();
  const reference::Sketch sketch = operation->sketch(weights, {.rows = kN}, 7);
  std::vector<std::uint16_t> x(kM * k);
  reference::Matrix y(kN, kM, dtype);
  Tally tally;
  const WatchedCall call{x.data(),    y.data(), kM,    k, kN, 1, kM, dtype, operation->limits(), sketch.entries.data(),
                         sketch.gain, 7,        &tally};
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    write_x_on_host(call, seed);
    for (std::int64_t i = 0; i < kM * kN; ++i) {
      double sum = 0;
      for (std::int64_t t = 0; t < k; ++t)
        sum += double{reference::from_bf16(x[(i / kN * k) + t])} * weights.at(i % kN, t);
      y.set(i % kN, i / kN, static_cast<float>(spoil(sum, i / kN, i % kN)));
    }
    verify_on_host(call, seed);
    EXPECT_TRUE(std::isnan(y.at(kN - 1, kM - 1)));
  }
  return judge_tally(tally).value_or(Rejection{.message = "right"}).message;
}

TEST(Sketch, HoldsOutputsToTheBoundOfTheirType) {
  const auto scaled = [](double factor) { return [=](double y, auto...) { return y * factor; }; };
  EXPECT_EQ(verdict_on(Dtype::kBf16, scaled(1.005)), "right");
  EXPECT_THAT(verdict_on(Dtype::kBf16, scaled(1.015)), ::testing::HasSubstr("relative error"));
  EXPECT_EQ(verdict_on(Dtype::kF32, scaled(1.00005)), "right");
  EXPECT_THAT(verdict_on(Dtype::kF32, scaled(1.00015)), ::testing::HasSubstr("relative error"));
  EXPECT_EQ(verdict_on(Dtype::kF32, scaled(1.00015), 32768), "right") << "the bound grows with K, as in the checks";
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
