#include "reference/case.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "support/input_error.hpp"

namespace thinmm::reference {
namespace {

constexpr std::int64_t kMaxSteps = 4096;
constexpr std::int64_t kMaxStepRepeats = 100'000'000;
constexpr std::int64_t kMaxPatches = 64;
constexpr std::int64_t kMaxOffset = 255;
constexpr std::int64_t kMaxPad = std::int64_t{1} << 32U;

void require_range(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t greatest) {
  if (value < least || value > greatest) {
    throw support::InputError(fmt::format("{} is {}; it must be from {} to {}", name, value, least, greatest));
  }
}

void validate_matrix(const std::string& name, const Layout& layout, std::int64_t rows, std::int64_t cols) {
  require_range("the pad of " + name, layout.pad, 0, kMaxPad);
  require_range("the offset of " + name, layout.offset, 0, kMaxOffset);
  require_range("the span of " + name + " in elements", (rows * cols) + (rows > 0 ? (rows - 1) * layout.pad : 0), 0,
                kMaxWeights);
}

void require_of_experts(bool condition, std::string_view what) {
  if (!condition) throw support::InputError(fmt::format("a layer of experts takes {}", what));
}

void validate_experts(const Weights& weights) {
  if (const std::string why = objection_to(*weights.experts, weights.k); !why.empty()) throw support::InputError(why);
  require_of_experts(weights.n == weights.k, "its hidden size as both n and k");
  require_of_experts(weights.dtype == Dtype::kBf16 && !weights.y_f32, "only BF16");
  require_of_experts(weights.layout.pad == 0, "only contiguous weights");
  require_of_experts(weights.route.empty() && !weights.source, "no route and no source");
  require_of_experts(weights.family != WeightFamily::kTiny, "no tiny weights, whose products underflow");
}

void validate_experts_call(const Call& call, const Experts& experts) {
  require_of_experts(call.first_row == 0 && call.rows == 0 && !call.bias, "no slice and no bias");
  require_of_experts(call.family != XFamily::kTiny, "no tiny x, whose products underflow");
  for (const Layout& layout : {call.x, call.y, call.side_layout()}) {
    require_of_experts(layout.pad % 8 == 0 && layout.offset % 8 == 0, "pads and offsets that are multiples of 8");
  }
  require_range("scale", call.scale, kLeastExpertScale, kMaxExpertScale);
  require_range("m * top_k", call.m * experts.top_k, 0, kMaxExtent);
}

void validate_weights(const Weights& weights) {
  if (weights.experts) validate_experts(weights);
  require_range("n", weights.n, 1, kMaxExtent);
  require_range("k", weights.k, 1, kMaxExtent);
  validate_matrix("W", weights.layout, weights.n, weights.k);
  require_range("the number of patches", std::ssize(weights.patches), 0, kMaxPatches);
  for (const Patch& patch : weights.patches) {
    for (const std::int64_t size : {patch.row, patch.col, patch.rows, patch.cols}) {
      require_range("the place or size of a patch", size, 0, kMaxExtent);
    }
  }
}

void validate_call(const Call& call, const Weights& weights) {
  if (!weights.patches.empty()) throw support::InputError("weights with patches can only be unpacked");
  require_range("m", call.m, 0, kMaxTokens);
  require_range("first_row", call.first_row, 0, weights.n - 1);
  require_range("rows", call.rows, 0, weights.n - call.first_row);
  require_range("first_x", call.first_x, 0, kMaxExtent);
  require_range("side_offset", call.side_offset, 0, kMaxOffset);
  require_range("scale", call.scale, call.family == XFamily::kTiny ? 0 : -kMaxScale, kMaxScale);
  if (weights.experts) validate_experts_call(call, *weights.experts);
  validate_matrix("x", call.x, call.m, weights.k);
  validate_matrix("y", call.y, call.m, call.rows_of(weights.n));
  if (call.y_before && !std::isfinite(*call.y_before)) throw support::InputError("y_before must be finite");
}

void validate_step(const Step& step, const std::vector<Weights>& plans) {
  require_range("plan", step.plan, 0, std::ssize(plans) - 1);
  require_range("stream", step.stream, 0, kMaxStreams - 1);
  require_range("graph", step.graph, 0, kMaxGraphs - 1);
  require_range("repeats", step.repeats, 1, kMaxStepRepeats);
  if (step.has_call()) validate_call(step.call, plans[static_cast<std::size_t>(step.plan)]);
}

// A phrase that grows by the words whose condition holds.
class Phrase {
 public:
  explicit Phrase(std::string start) : text_(std::move(start)) {}

  Phrase& add(bool condition, std::string_view words) {
    if (condition) text_.append(" ").append(words);
    return *this;
  }
  Phrase& add_number(std::string_view name, std::int64_t value) {
    return add(value != 0, fmt::format("{}={}", name, value));
  }
  Phrase& add_layout(std::string_view name, const Layout& layout, std::int64_t cols) {
    return add(layout.pad != 0, fmt::format("ld{}={}", name, cols + layout.pad))
        .add(layout.at_page_end, fmt::format("{}-at-page-end", name))
        .add(!layout.at_page_end && layout.offset != 0, fmt::format("{}+{}", name, layout.offset));
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string describe_weights(const Weights& weights) {
  const std::string shape = fmt::format("{}x{}{}", weights.n, weights.k, weights.dtype == Dtype::kF32 ? ":f32" : "");
  return Phrase(weights.experts ? describe(*weights.experts, weights.k) : "W " + shape)
      .add(!weights.layer.empty() && weights.layer != shape, support::in_quotes(weights.layer))
      .add(weights.source.has_value(), weights.source ? "from " + support::in_quotes(weights.source->tensor) : "")
      .add(weights.family != WeightFamily::kNormal, name_of(weights.family))
      .add_number("patches", std::ssize(weights.patches))
      .add_layout("w", weights.layout, weights.k)
      .add(weights.compact, "compact")
      .add(weights.batch_invariant, "batch-invariant")
      .add(weights.y_f32, "y-f32")
      .add(!weights.route.empty(), "route " + support::in_quotes(weights.route))
      .text();
}

void describe_call(Phrase& phrase, const Call& call, const Weights& weights) {
  phrase.add(true, fmt::format("M={}", call.m))
      .add_number("first_row", call.first_row)
      .add(call.rows_of(weights.n) != weights.n, fmt::format("rows={}", call.rows_of(weights.n)))
      .add(call.bias, call.full_bias ? "full-bias" : "bias")
      .add(call.bias && call.masked_bias, "masked")
      .add(call.family != XFamily::kNormal, fmt::format("x={}", name_of(call.family)))
      .add(call.routing != Routing::kUniform, fmt::format("routing={}", name_of(call.routing)))
      .add_number("first_x", call.first_x)
      .add(call.shuffle != 0, "shuffled")
      .add(call.scale != 0, fmt::format("scale=2^{}", call.scale))
      .add_layout("x", call.x, weights.k)
      .add_layout("y", call.y, call.rows_of(weights.n))
      .add_number("side_offset", call.side_offset)
      .add(call.y_before.has_value(), fmt::format("y_before={}", call.y_before.value_or(0)))
      .add(call.late_x, "late-x")
      .add(call.early_consumer, "early-consumer");
}

std::string describe_step(const Step& step, const std::vector<Weights>& plans) {
  const bool replays = step.op == Op::kReplay;
  Phrase phrase{std::string(name_of(step.op))};
  phrase.add(replays || step.op == Op::kCapture, fmt::format("graph {}", step.graph))
      .add(plans.size() > 1 && !replays && step.op != Op::kSync, fmt::format("plan {}", step.plan));
  if (step.has_call()) describe_call(phrase, step.call, plans.at(static_cast<std::size_t>(step.plan)));
  return phrase
      .add(step.stream != 0 && (step.has_call() || step.op == Op::kPrepare), fmt::format("on stream {}", step.stream))
      .add(step.repeats > 1 && (replays || step.op == Op::kCall), fmt::format("{} times", step.repeats))
      .text();
}

}  // namespace

Weights weights_of(const Layer& layer, std::uint64_t seed) {
  // Layers of one shape must differ, or a candidate could mix them up unnoticed.
  for (const char letter : layer.name) seed = (seed * 31) + static_cast<unsigned char>(letter);
  Weights weights{.n = layer.n, .k = layer.k, .dtype = layer.dtype, .seed = seed, .layer = layer.name};
  weights.experts = layer.experts;
  if (!layer.sources.empty()) weights.source = layer.sources.front();
  return weights;
}

Call call_of(const Layer& layer, std::int64_t m) {
  return {.m = m, .rows = layer.rows_at(m) == layer.n ? 0 : layer.rows_at(m), .routing = layer.routing};
}

Case single_call(const Weights& weights, const Call& call, Level level) {
  return {.plans = {weights}, .steps = {Step{.call = call}}, .level = level};
}

void validate(const Case& test) {
  require_range("the number of plans", std::ssize(test.plans), 1, kMaxPlans);
  require_range("the number of steps", std::ssize(test.steps), 0, kMaxSteps);
  for (const Weights& weights : test.plans) validate_weights(weights);
  for (const Step& step : test.steps) validate_step(step, test.plans);
}

std::string describe(const Case& test) {
  constexpr std::size_t kStepsShown = 8;
  std::string text;
  for (const Weights& weights : test.plans) text += (text.empty() ? "" : ", ") + describe_weights(weights);
  for (std::size_t i = 0; i < test.steps.size() && i < kStepsShown; ++i) {
    text += (i == 0 ? ": " : "; ") + describe_step(test.steps[i], test.plans);
  }
  return Phrase(text)
      .add(test.steps.size() > kStepsShown, fmt::format("... ({} steps)", test.steps.size()))
      .add(test.level == Level::kChallenge, "[challenge level]")
      .add(test.same_bits, "[same bits]")
      .add(test.memory_traffic, "[beside memory traffic]")
      .add(test.junk_workspace, "[junk in the workspace]")
      .add(test.same_addresses, "[at the same addresses]")
      .add(test.fresh_process, "[in a fresh process]")
      .text();
}

std::string describe(const Case& test, int step) {
  return fmt::format("step {} ({})", step + 1,
                     describe_step(test.steps.at(static_cast<std::size_t>(step)), test.plans));
}

// Case files hold these words, so they never change.
std::string_view name_of(WeightFamily family) {
  constexpr std::array kNames{"ones",       "integers", "normal",     "heavy-tails", "pruned",
                              "wide-range", "tiny",     "non-finite", "zeros",       "block-sparse"};
  return kNames.at(static_cast<std::size_t>(family));
}

std::string_view name_of(XFamily family) {
  constexpr std::array kNames{"ones",   "minus-ones", "integers",    "identity",    "cancellation",
                              "normal", "outliers",   "heavy-tails", "wide-range",  "non-finite",
                              "zeros",  "pruned",     "tiny",        "activations", "specked"};
  return kNames.at(static_cast<std::size_t>(family));
}

std::string_view name_of(Level level) { return level == Level::kStrict ? "strict" : "challenge"; }

std::string_view name_of(Op op) {
  constexpr std::array kNames{"call", "prepare", "capture", "replay", "release", "sync", "unpack"};
  return kNames.at(static_cast<std::size_t>(op));
}

}  // namespace thinmm::reference
