#include "perf/worker/timed_output.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "reference/experts/expert.hpp"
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

// Of experts whose y is the checks' FP64 result for the timed x and routing, after `spoil`.
std::string verdict_on_experts(const std::function<void(const WatchedCall&)>& spoil) {
  constexpr std::int64_t kHidden = 32;
  const reference::Experts layer{.count = 6, .inner = 24, .top_k = 3};
  const auto operation = reference::operation_of({.n = kHidden, .k = kHidden, .experts = layer});
  const reference::Matrix values = operation->weights();
  const reference::Sketch sketch = operation->sketch(values, {}, 7);
  std::vector<std::uint16_t> x(kM * kHidden), y(kM * kHidden);
  std::vector<float> side(operation->side_bytes({.m = kM}) / sizeof(float));
  Tally tally;
  const WatchedCall call{x.data(),
                         y.data(),
                         kM,
                         kHidden,
                         kHidden,
                         kHidden,
                         1,
                         Dtype::kBf16,
                         operation->limits(),
                         sketch.entries.data(),
                         sketch.gain,
                         7,
                         &tally,
                         side.data(),
                         layer,
                         reference::Routing::kSkewed};
  write_x_on_host(call, 5);
  for (std::int64_t row = 0; row < kM; ++row) {
    std::vector<double> input(kHidden), sums(kHidden);
    std::transform(&x[row * kHidden], &x[row * kHidden] + kHidden, input.begin(), reference::from_bf16);
    for (std::int64_t slot = row * layer.top_k; slot < (row + 1) * layer.top_k; ++slot) {
      const auto results = reference::experts::run_expert(layer, values, call.id(slot), input);
      for (std::int64_t j = 0; j < kHidden; ++j) sums[j] += call.weight(slot) * results[j].value;
    }
    for (std::int64_t j = 0; j < kHidden; ++j) y[(row * kHidden) + j] = reference::to_bf16(static_cast<float>(sums[j]));
  }
  spoil(call);
  verify_on_host(call, 5);
  return judge_tally(tally).value_or(Rejection{.message = "right"}).message;
}

TEST(Sketch, OfExpertsSeesAWrongRowAndChangedRouting) {
  EXPECT_EQ(verdict_on_experts([](const WatchedCall&) {}), "right");
  const auto clear_half_a_row = [](const WatchedCall& call) {
    std::fill_n(static_cast<std::uint16_t*>(call.y), 16, 0);
  };
  EXPECT_THAT(verdict_on_experts(clear_half_a_row), ::testing::HasSubstr("1 of 8 timed rows of y were off"));
  EXPECT_THAT(verdict_on_experts([](const WatchedCall& call) { ++call.id(23); }), ::testing::HasSubstr("the routing"));
}

TEST(Sketch, XIsStandardNormalAtScaleOne) {
  constexpr int kCount = 100'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    const double x = reference::from_bf16(reference::x_element(0, i));
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.015);
  EXPECT_NEAR(squares / kCount, 1, 0.015);
}

}  // namespace
}  // namespace thinmm::perf
