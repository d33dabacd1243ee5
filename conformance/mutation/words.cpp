#include "conformance/mutation/words.hpp"

#include <span>

namespace thinmm::mutation {
namespace {

template <typename Enum>
std::string word_for(Enum value, std::initializer_list<const char*> words) {
  return std::span(words)[static_cast<std::size_t>(value)];
}

bool is_flag(Measure measure) {
  return (measure >= Measure::kF32Weights && measure <= Measure::kSliced) || measure == Measure::kActivation;
}

std::string describe(const Condition& condition) {
  if (condition.measure == Measure::kActivation) return word_for(condition.least, {"SiLU", "GELU", "tanh GELU"});
  if (condition.measure == Measure::kSlot) {
    return word_for(condition.least, {"an id of -1", "a stray id", "a slot after an empty one", "a repeated id",
                                      "a weight of zero", "a negative weight"});
  }
  if (condition.measure == Measure::kBiasEntry)
    return "a bias that holds " + word_for(condition.least, {"-Inf", "Inf", "NaN", "a zero", "a large entry"});
  std::string text = word_for(condition.measure, {"M",
                                                  "N",
                                                  "K",
                                                  "x's alignment",
                                                  "y's alignment",
                                                  "W's alignment",
                                                  "x's pad",
                                                  "y's pad",
                                                  "W's pad",
                                                  "the call's number",
                                                  "M's fall",
                                                  "FP32 weights",
                                                  "THINMM_Y_F32",
                                                  "THINMM_COMPACT",
                                                  "THINMM_BATCH_INVARIANT",
                                                  "a bias",
                                                  "a slice",
                                                  "a row of x",
                                                  "a row of W",
                                                  "",
                                                  "the number of experts",
                                                  "top_k",
                                                  "",
                                                  "an expert's tokens",
                                                  "an id"});
  if (condition.measure == Measure::kXRow || condition.measure == Measure::kWRow) {
    return text +
           word_for(condition.least, {" of zeros", " with a block of zeros", " with -0", " with a subnormal",
                                      " with an outlier", " with a massive entry", " that is small", " of one sign",
                                      " that is constant", " that is repeated", " beside a NaN"});
  }
  if (is_flag(condition.measure)) return text;
  if (condition.modulus != 0) text += " % " + std::to_string(condition.modulus);
  text += " = " + std::to_string(condition.least);
  if (condition.most == kUnbounded) return text + " or more";
  return condition.most == condition.least ? text : text + " to " + std::to_string(condition.most);
}

std::string describe_effect(const Mutation& mutation) {
  if (mutation.slot_effect) {
    return word_for(
        *mutation.slot_effect,
        {", drops the slot", ", adds the slot twice", ", takes the next expert", ", takes the next slot's weight",
         ", takes the next token's weight", ", ignores the weight", ", puts the weight on x", ", swaps gate and up",
         ", takes another activation", ", truncates h", ", rounds the weight", ", rounds the weighted slot"});
  }
  std::string text =
      word_for(mutation.effect, {", drops the first term", ", drops the last term", ", drops the last tile of K",
                                 ", repeats the last term", ", takes the wrong row of x", ", takes the wrong row of W",
                                 ", writes nothing", ", gives NaN", ", writes before y", ", writes past a row of y",
                                 ", writes to x", ", truncates", ", keeps partial sums in BF16", ", drops a bit of W"});
  if (!mutation.of_experts || is_in_store(mutation.effect)) return text;
  return text + word_for(mutation.matrix, {" of gate", " of up", " of down"});
}

}  // namespace

const char* kind_of(const Mutation& mutation) {
  if (mutation.stale) return "stale state";
  if (mutation.trigger.size() == 2 && !is_flag(mutation.trigger.back().measure)) return "pair";
  const Measure measure = mutation.trigger.front().measure;
  if (measure <= Measure::kK) return "size";
  if (measure <= Measure::kWPad) return "alignment";
  if (measure <= Measure::kTokensLost) return "call count";
  if (is_flag(measure)) return "flag";
  if (measure <= Measure::kBiasEntry) return "value";
  return measure <= Measure::kLoad ? "size" : "routing";
}

std::string describe(const Mutation& mutation) {
  std::string text = mutation.of_experts ? "experts with " : "with ";
  for (const Condition& condition : mutation.trigger)
    text += (&condition == mutation.trigger.data() ? "" : " and ") + describe(condition);
  if (mutation.stale) {
    return text + ", keeps the last call's " +
           word_for(*mutation.stale,
                    {"x", "m", "ldx", "y", "ldy", "first_row", "rows", "bias", "weights", "addresses of the routing",
                     "top_k", "activation", "ids", "weights of the slots"});
  }
  text += describe_effect(mutation) + word_for(mutation.slots, {"", " in the first slot", " in the last slot"});
  text += word_for(mutation.scope, {"", " in the first row", " in the last row", " in every eighth row",
                                    " in the last column", " in every eighth column", " in the last element"});
  const bool periodic = mutation.scope == Scope::kEveryEighthRow || mutation.scope == Scope::kEveryEighthColumn;
  return periodic ? text + " from " + std::to_string(mutation.phase) : text;
}

}  // namespace thinmm::mutation
