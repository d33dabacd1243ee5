#include "harness/server/run/bad_arguments.hpp"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <limits>

#include "harness/server/run/staged_call.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

constexpr std::int64_t kM = 3;
constexpr std::int64_t kN = 64;
constexpr std::int64_t kK = 256;
constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

// A struct as a later release might pass it.
template <typename Known>
struct Longer {
  Known known{};
  std::uint64_t excess = 0;
};

// Valid arguments of both functions, for a trial to spoil.
struct Arguments {
  Longer<thinmm_weights> weights;
  Longer<thinmm_call> call;
  thinmm_plan* new_plan = nullptr;
  thinmm_plan** new_plan_pointer = &new_plan;
  const thinmm_weights* weights_pointer = &weights.known;
  const thinmm_plan* plan = nullptr;
  const thinmm_call* call_pointer = &call.known;
  const void* host_memory = nullptr;

  thinmm_weights& w() { return weights.known; }
  thinmm_call& c() { return call.known; }
};

enum class Function : std::uint8_t { kPrepare, kProject };
enum class Needs : std::uint8_t { kNothing, kGpu, kWorkspace };

struct Trial {
  Function function;
  const char* name;
  const char* word;  // which the sentence must hold; null if the arguments are valid after all
  void (*spoil)(Arguments&);
  Needs needs = Needs::kNothing;
};

template <typename Pointer>
Pointer* shifted(Pointer* pointer, int bytes) {
  return static_cast<std::conditional_t<std::is_const_v<Pointer>, const char, char>*>(pointer) + bytes;
}

template <typename Known>
void lengthen(Longer<Known>& longer, std::uint64_t excess) {
  longer.known.struct_size = sizeof longer;
  longer.excess = excess;
}

using enum Function;

constexpr auto kTrials = std::to_array<Trial>({
    {kPrepare, "null weights", "weights", [](Arguments& a) { a.weights_pointer = nullptr; }},
    {kPrepare, "null plan", "plan", [](Arguments& a) { a.new_plan_pointer = nullptr; }},
    {kPrepare, "null data", "data", [](Arguments& a) { a.w().data = nullptr; }},
    {kPrepare, "data between elements", "data", [](Arguments& a) { a.w().data = shifted(a.w().data, 1); }},
    {kPrepare, "n = 0", "n", [](Arguments& a) { a.w().n = 0; }},
    {kPrepare, "negative n", "n", [](Arguments& a) { a.w().n = -kN; }},
    {kPrepare, "k = 0", "k", [](Arguments& a) { a.w().k = 0; }},
    {kPrepare, "negative k", "k", [](Arguments& a) { a.w().k = -1; }},
    {kPrepare, "an overflowing size of data", "data", [](Arguments& a) { a.w().n = kHuge; }},
    {kPrepare, "overflowing ld", "ld", [](Arguments& a) { a.w().ld = kHuge / 2; }},
    {kPrepare, "ld below k", "ld", [](Arguments& a) { a.w().ld = kK - 1; }},
    {kPrepare, "an unknown flag", "flags", [](Arguments& a) { a.w().flags |= 1U << 20U; }},
    {kPrepare, "an unknown dtype", "dtype", [](Arguments& a) { a.w().dtype = 77; }},
    {kPrepare, "a short struct", "struct_size", [](Arguments& a) { a.w().struct_size = 16; }},
    {kPrepare, "a longer struct with unknown content", "struct_size", [](Arguments& a) { lengthen(a.weights, 1); }},
    {kPrepare, "a longer struct padded with zeros", nullptr, [](Arguments& a) { lengthen(a.weights, 0); }},
    {kPrepare, "host data for a device plan", "data", [](Arguments& a) { a.w().data = a.host_memory; }, Needs::kGpu},
    {kProject, "null plan", "plan", [](Arguments& a) { a.plan = nullptr; }},
    {kProject, "null call", "call", [](Arguments& a) { a.call_pointer = nullptr; }},
    {kProject, "null x", "x", [](Arguments& a) { a.c().x = nullptr; }},
    {kProject, "null y", "y", [](Arguments& a) { a.c().y = nullptr; }},
    {kProject, "x between elements", "x", [](Arguments& a) { a.c().x = shifted(a.c().x, 1); }},
    {kProject, "y between elements", "y", [](Arguments& a) { a.c().y = shifted(a.c().y, 1); }},
    {kProject, "negative m", "m", [](Arguments& a) { a.c().m = -1; }},
    {kProject, "overflowing m", "m", [](Arguments& a) { a.c().m = kHuge; }},
    {kProject, "overflowing ldx", "ldx", [](Arguments& a) { a.c().ldx = kHuge / 2; }},
    {kProject, "overflowing ldy", "ldy", [](Arguments& a) { a.c().ldy = kHuge / 2; }},
    {kProject, "ldx below k", "ldx", [](Arguments& a) { a.c().ldx = kK - 1; }},
    {kProject, "ldy below rows", "ldy", [](Arguments& a) { a.c().ldy = kN - 1; }},
    {kProject, "rows = 0", "rows", [](Arguments& a) { a.c().rows = 0; }},
    {kProject, "negative first_row", "first_row", [](Arguments& a) { a.c().first_row = -1; }},
    {kProject, "rows past the end of W", "rows", [](Arguments& a) { a.c().first_row = 1; }},
    {kProject, "overflowing first_row", "first_row", [](Arguments& a) { a.c().first_row = kHuge; }},
    {kProject, "x overlapping y", "y", [](Arguments& a) { a.c().x = shifted(a.c().y, 16); }},
    {kProject, "bias overlapping y", "bias", [](Arguments& a) { a.c().bias = a.c().y; }},
    {kProject, "a short struct", "struct_size", [](Arguments& a) { a.c().struct_size = 16; }},
    {kProject, "a longer struct with unknown content", "struct_size", [](Arguments& a) { lengthen(a.call, 1); }},
    {kProject, "a longer struct padded with zeros", nullptr, [](Arguments& a) { lengthen(a.call, 0); }},
    {kProject, "null workspace", "workspace", [](Arguments& a) { a.c().workspace = nullptr; }, Needs::kWorkspace},
    {kProject, "a short workspace", "workspace_bytes", [](Arguments& a) { a.c().workspace_bytes = 0; },
     Needs::kWorkspace},
});

bool holds_word(const std::string& sentence, std::string_view word) {
  const auto in_word = [&](std::size_t i) {
    return i < sentence.size() && (std::isalnum(static_cast<unsigned char>(sentence[i])) != 0 || sentence[i] == '_');
  };
  for (std::size_t at = sentence.find(word); at != std::string::npos; at = sentence.find(word, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + word.size())) return true;
  }
  return false;
}

thinmm_status call_function(Bench& bench, Function function, Arguments& arguments) {
  const Candidate& candidate = bench.candidate();
  void* const stream = bench.stream(0).handle();
  if (function == kProject) {
    return THINMM_SYMBOL(candidate, thinmm_project)(arguments.plan, arguments.call_pointer, stream);
  }
  return THINMM_SYMBOL(candidate, thinmm_prepare)(arguments.weights_pointer, stream, arguments.new_plan_pointer);
}

void require_refusal(const Candidate& candidate, thinmm_status status, const char* word) {
  if (status != THINMM_INVALID_ARGUMENT) {
    throw CaseFailure("status", fmt::format("the status is {}, not THINMM_INVALID_ARGUMENT", static_cast<int>(status)));
  }
  auto* const last_error = THINMM_SYMBOL(candidate, thinmm_last_error);
  if (last_error == nullptr) return;
  const char* const sentence = last_error();
  if (sentence == nullptr || !holds_word(sentence, word)) {
    throw CaseFailure("status", fmt::format("thinmm_last_error() does not name {}: {}", word,
                                            support::in_quotes(sentence != nullptr ? sentence : "")));
  }
}

Outcome run_trial(Bench& bench, const Trial& trial) {
  const reference::Weights weights{.n = kN, .k = kK};
  Stream& stream = bench.stream(0);
  const std::shared_ptr<PreparedPlan> prepared = bench.cached_plan(weights, 0, stream);
  const std::size_t workspace_bytes = prepared->plan->workspace_bytes();
  if (trial.needs == Needs::kGpu && bench.device().is_host()) return Outcome::kSkipped;
  if (trial.needs == Needs::kWorkspace && workspace_bytes == 0) return Outcome::kSkipped;

  const std::shared_ptr<const reference::Matrix> values = bench.data().weights(weights);
  const SealedMatrix x(bench.pool(), {kM, kK}, {}, values->data(), stream);
  const SealedMatrix y(bench.pool(), {kM, kN}, {}, values->data(), stream);
  const Memory workspace = bench.pool().take(workspace_bytes);
  bench.device().fill(workspace.data(), 0, workspace.bytes(), stream);
  Arguments arguments{.plan = prepared->plan->handle(), .host_memory = values->data()};
  const auto operation = operation_of(weights);
  arguments.w() =
      std::get<thinmm_weights>(operation->stage_plan(prepared->w.matrix().placed(), bench.device().plan_flags()));
  arguments.c() = std::get<thinmm_call>(
      operation->stage_call({.m = kM}, {x.matrix().placed(), y.matrix().placed(), {}, workspace.span()}));
  trial.spoil(arguments);

  bench.device().take_pending_error();
  const thinmm_status status = call_function(bench, trial.function, arguments);
  const std::string pending = bench.device().take_pending_error();
  bench.device().sync();
  if (trial.word == nullptr) {
    require_ok(bench.candidate(), status, "the candidate");
  } else {
    require_refusal(bench.candidate(), status, trial.word);
    if (!y.intact(bench.pool(), stream)) throw CaseFailure("guard", "the refused call changed y");
  }
  if (!pending.empty()) throw CaseFailure("fault", "the CUDA error " + pending + " was left pending");
  THINMM_SYMBOL(bench.candidate(), thinmm_release)(arguments.new_plan);  // most often null, which is allowed
  return Outcome::kPassed;
}

}  // namespace

std::vector<std::string> bad_argument_names() {
  std::vector<std::string> names;
  names.reserve(kTrials.size());
  for (const Trial& trial : kTrials) {
    names.push_back(fmt::format("thinmm_{} with {}", trial.function == kPrepare ? "prepare" : "project", trial.name));
  }
  return names;
}

Verdict try_bad_argument(Bench& bench, std::size_t index) {
  try {
    const Outcome outcome = run_trial(bench, kTrials.at(index));
    return {.outcome = outcome, .message = outcome == Outcome::kSkipped ? "needs a GPU or a workspace" : ""};
  } catch (const CaseFailure& failure) {
    return verdict_of(failure);
  }
}

}  // namespace thinmm::harness
