#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>

#include "reference/experts/routing.hpp"
#include "reference/experts/weights.hpp"
#include "reference/judge.hpp"
#include "reference/operation.hpp"
#include "support/input_error.hpp"

namespace thinmm::reference::experts {
namespace {

struct Arithmetic {
  bool rounds_h = true;
  int parts = 0;              // of down's sum, each rounded; 0 keeps it whole and in FP32
  bool rounds_often = false;  // gate, up, the activation, the weighted slot and the running sum too
  bool truncates = false;     // in every addition, which loses more than tensor cores do
};

// A second implementation, in FP32, that reads its operands as a candidate does.
class Fp32Layer {
 public:
  Fp32Layer(const Weights& weights, const Call& call) : operation_(operation_of(weights)) {
    values_ = std::make_shared<Matrix>(operation_->weights());
    problem_ = operation_->pool(values_, call.family, call.seed)->pose(call, Dtype::kBf16, 1);
    plan_ = std::get<thinmm_experts_weights>(operation_->stage_plan({values_->data()}));
    call_ = std::get<thinmm_experts_call>(
        operation_->stage_call(call, {.side = {const_cast<std::byte*>(problem_->side.data())}}));
  }

  [[nodiscard]] const Problem& problem() const { return *problem_; }

  [[nodiscard]] Matrix run(const Arithmetic& how) const {
    Matrix y(call_.m, plan_.hidden, Dtype::kBf16);
    for (std::int64_t token = 0; token < call_.m; ++token) {
      std::vector<float> sums(plan_.hidden);
      for (std::int64_t slot = token * call_.top_k; slot < (token + 1) * call_.top_k; ++slot) {
        if (call_.ids[slot] >= 0 && call_.ids[slot] < plan_.experts) add_slot(how, token, slot, sums);
      }
      for (std::int64_t j = 0; j < plan_.hidden; ++j) y.set(token, j, sums[j]);
    }
    return y;
  }

  [[nodiscard]] std::string verdict(const Arithmetic& how, Level level = Level::kStrict) const {
    const std::optional<Violation> violation = judge(*problem_, run(how), level).violation;
    return violation ? violation->bound + ": " + violation->message : "right";
  }

 private:
  static float dot(const Arithmetic& how, const void* base, std::int64_t start, const float* x, std::int64_t count) {
    float sum = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const double exact = sum + (double{x[i]} * from_bf16(static_cast<const std::uint16_t*>(base)[start + i]));
      sum = static_cast<float>(exact);
      if (how.truncates && i % 4 == 0 && std::abs(sum) > std::abs(exact)) sum = std::nextafter(sum, 0.0F);
    }
    return sum;
  }

  [[nodiscard]] float activation(float gate) const {
    if (plan_.activation == THINMM_GELU) return gate / 2 * (1 + std::erf(gate * 0.70710678F));
    const float argument = plan_.activation == THINMM_SILU ? gate : 1.5957691F * gate * (1 + (0.044715F * gate * gate));
    return gate / (1 + std::exp(-argument));
  }

  void add_slot(const Arithmetic& how, std::int64_t token, std::int64_t slot, std::vector<float>& sums) const {
    const auto rounded_if = [](bool wanted, float value) { return wanted ? round_to(Dtype::kBf16, value) : value; };
    const auto loose = [&](float value) { return rounded_if(how.rounds_often, value); };
    const std::int64_t hidden = plan_.hidden, inner = plan_.inner, expert = call_.ids[slot];
    std::vector<float> x(hidden), h(inner);
    for (std::int64_t j = 0; j < hidden; ++j) x[j] = problem_->x.at(token, j);
    for (std::int64_t i = 0; i < inner; ++i) {
      const float gate = loose(dot(how, plan_.gate_up, ((2 * expert * inner) + i) * hidden, x.data(), hidden));
      const float up = loose(dot(how, plan_.gate_up, ((((2 * expert) + 1) * inner) + i) * hidden, x.data(), hidden));
      h[i] = rounded_if(how.rounds_h, loose(activation(gate)) * up);
    }
    const std::int64_t parts = std::max(how.parts, 1);
    for (std::int64_t i = 0; i < hidden * parts; ++i) {
      const std::int64_t j = i / parts, first = inner * (i % parts) / parts, end = inner * ((i % parts) + 1) / parts;
      const float part = dot(how, plan_.down, (((expert * hidden) + j) * inner) + first, &h[first], end - first);
      sums[j] = loose(sums[j] + loose(call_.weights[slot] * rounded_if(how.parts > 0, part)));
    }
  }

  std::unique_ptr<const Operation> operation_;
  std::shared_ptr<Matrix> values_;
  std::unique_ptr<const Problem> problem_;
  thinmm_experts_weights plan_{};
  thinmm_experts_call call_{};
};

Weights layer_of(std::int64_t hidden, const Experts& experts, WeightFamily family = WeightFamily::kNormal) {
  return {.n = hidden, .k = hidden, .family = family, .seed = 5, .experts = experts};
}

template <typename Enum>
Enum in_turn(int turn) {
  return static_cast<Enum>(turn % (static_cast<int>(Enum::kLast) + 1));
}

TEST(ExpertBounds, AdmitTheStatedRoundingsOnAllData) {
  for (int turn = 0; turn < 140; ++turn) {
    const Experts experts{3, turn % 4 == 0 ? 8 : 40, 1 + (turn % 4), in_turn<Activation>(turn / 2),
                          turn % 3 == 0 ? in_turn<Probe>(turn / 3) : Probe::kNone};
    const Weights weights = layer_of(turn % 5 == 0 ? 8 : 24, experts, in_turn<WeightFamily>(turn / 14));
    const Call call{.m = 16, .family = in_turn<XFamily>(turn), .scale = turn % 9, .routing = in_turn<Routing>(turn)};
    if (weights.family == WeightFamily::kTiny || call.family == XFamily::kTiny) continue;
    const Fp32Layer layer(weights, call);
    for (const Arithmetic& how : {Arithmetic{}, {.rounds_h = false}, {.parts = 1}, {.parts = 4, .truncates = true}}) {
      ASSERT_EQ(layer.verdict(how), "right") << describe(single_call(weights, call)) << ", parts " << how.parts;
    }
  }
}

TEST(ExpertBounds, AdmitFurtherRoundingsOnlyAtTheChallengeLevel) {
  for (const Probe probe : {Probe::kNone, Probe::kActivation}) {
    const Fp32Layer layer(layer_of(64, {.count = 8, .inner = 64, .top_k = 8, .probe = probe}), {.m = 8});
    EXPECT_EQ(layer.verdict({.parts = 1, .rounds_often = true}, Level::kChallenge), "right");
    if (probe == Probe::kNone) continue;
    EXPECT_THAT(layer.verdict({.rounds_often = true}), testing::StartsWith("element"));
  }
}

TEST(ExpertBounds, SeeOneElementThatIsOffByATwentiethOfTheTypicalOne) {
  const Fp32Layer layer(layer_of(256, {.count = 8, .inner = 192, .top_k = 8}), {.m = 2});
  Matrix y = layer.run({});
  double squares = 0;
  for (std::int64_t j = 0; j < y.cols(); ++j) squares += y.at(1, j) * y.at(1, j);
  y.set(1, 77, y.at(1, 77) + static_cast<float>(std::sqrt(squares / 256) / 20));
  const std::optional<Violation> violation = judge(layer.problem(), y, Level::kStrict).violation;
  ASSERT_TRUE(violation);
  EXPECT_THAT(violation->message, testing::HasSubstr("row 1, column 77"));
}

TEST(ExpertProbes, LeaveEachWeightOneValue) {
  for (const auto& [probe, which] :
       {std::pair{Probe::kGate, THINMM_GATE}, {Probe::kUp, THINMM_UP}, {Probe::kDown, THINMM_DOWN}}) {
    const Weights weights = layer_of(16, {.inner = 16, .probe = probe});
    const Fp32Layer layer(weights, {.m = 16, .family = XFamily::kIdentity, .scale = -20, .routing = Routing::kInTurn});
    const Matrix values = make_expert_weights(weights);
    const auto [low, high] = intervals(layer.problem(), Level::kStrict);
    for (std::int64_t i = 0; i < 16 * 16; ++i) {
      ASSERT_EQ(low.at(i / 16, i % 16), high.at(i / 16, i % 16));
      const float weight = matrix_of(*weights.experts, values, 0, which).at(i % 16, i / 16);
      ASSERT_EQ(std::abs(low.at(i / 16, i % 16)), std::ldexp(std::abs(weight), -41));
    }
  }
}

std::map<std::int32_t, int> counts_of(Routing routing, const Experts& layer, std::int64_t m) {
  std::map<std::int32_t, int> counts;
  for (std::int64_t i = 0; i < m * layer.top_k; ++i)
    ++counts[slot_at(layer, routing, 3, i / layer.top_k, i / layer.top_k, i % layer.top_k).id];
  return counts;
}

TEST(ExpertRouting, EachFamilyHasItsPattern) {
  using testing::Pair;
  EXPECT_THAT(counts_of(Routing::kOneExpert, {.count = 8}, 50), testing::ElementsAre(Pair(3, 50)));
  EXPECT_THAT(counts_of(Routing::kTileEdges, {.count = 9}, 456),
              testing::ElementsAre(Pair(0, 7), Pair(1, 8), Pair(2, 9), Pair(3, 15), Pair(4, 16), Pair(5, 17),
                                   Pair(6, 127), Pair(7, 128), Pair(8, 129)));
  EXPECT_EQ(counts_of(Routing::kEmptyExperts, {.count = 9}, 99).size(), 3);
  EXPECT_EQ(counts_of(Routing::kPadded, {.count = 9, .top_k = 2}, 16).at(-1), 12);
  EXPECT_GT(counts_of(Routing::kSkewed, {.count = 64}, 640).at(0), 100);
  for (const auto& [id, count] : counts_of(Routing::kUniform, {.count = 12, .top_k = 4}, 3000))
    EXPECT_NEAR(count, 1000, 120) << id;
  for (const Routing routing : {Routing::kUniform, Routing::kSkewed}) {
    EXPECT_EQ(counts_of(routing, {.count = 12, .top_k = 12}, 1).size(), 12) << "a token's experts differ";
  }
}

TEST(ExpertWork, CountsTheExpertsThatTokensReach) {
  const Layer layer = load_workload("qwen3-30b-a3b").layers.at(2);
  constexpr double kOfOne = 3.0 * 768 * 2048;
  EXPECT_EQ(work_of(layer, 1).weights, 8 * kOfOne);
  EXPECT_NEAR(work_of(layer, 16).weights / kOfOne, 128 * (1 - std::pow(15.0 / 16, 16)), 2);
  EXPECT_EQ(work_of(layer, 16).products, 128 * kOfOne);
}

TEST(ExpertCases, KeepTheirFieldsAndRefuseWhatExpertsDoNotTake) {
  const Case test =
      single_call(layer_of(16, {4, 24, 2, Activation::kGeluTanh, Probe::kUp}), {.m = 3, .routing = Routing::kStrayIds});
  EXPECT_TRUE(parse_case(format_case(test)) == test);
  EXPECT_EQ(describe(test), "4 experts 24x16 top 2 gelu_tanh probe=up: call M=3 routing=stray-ids");
  const auto refused = [](const Weights& weights, const Call& call, const char* cause) {
    EXPECT_THAT([&] { validate(single_call(weights, call)); },
                testing::ThrowsMessage<support::InputError>(testing::HasSubstr(cause)));
  };
  refused(layer_of(12, {}), {}, "the hidden size is 12; it must be a multiple of 8");
  refused(layer_of(8, {.count = 1025}), {}, "the number of experts is 1025");
  refused(layer_of(8, {}), {.bias = true}, "no bias");
  refused(layer_of(8, {}), {.x = {.pad = 4}}, "multiples of 8");
}

}  // namespace
}  // namespace thinmm::reference::experts
