#include "harness/server/run/staged_call.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

namespace thinmm::harness {
namespace {

using reference::kUnwritten;
using reference::Matrix;

constexpr int kLateMicroseconds = 200;
constexpr std::uint32_t kUnwrittenBits = kUnwritten * 0x10001U;

// Row `row` of a contiguous matrix on the device.
template <typename T>
const T* row_of(const Memory& matrix, std::int64_t row, std::int64_t cols) {
  return reinterpret_cast<const T*>(matrix.data()) + (row * cols);
}

}  // namespace

StagedCall::StagedCall(Bench& bench, Setup setup) : bench_(&bench), setup_(std::move(setup)) {
  const reference::Call& call = problem().call;
  const reference::Dtype dtype = problem().y_dtype;
  const std::int64_t cols = problem().cols;
  FencedPool& pool = bench.pool();
  x_ = GuardedMatrix(pool, {call.m, problem().x.cols()}, call.x, kAroundInput, stream(), setup_.homes.x);
  if (!bench.candidate().traits().owns_output)
    y_ = GuardedMatrix(pool, {call.m, cols, dtype}, call.y, kUnwritten, stream(), setup_.homes.y);
  if (const Matrix& side = problem().side; side.bytes() > 0) {
    side_ = SealedMatrix(pool, {1, side.cols(), side.dtype()}, call.side_layout(), side.data(), stream(),
                         setup_.homes.side);
    if (call.late_x || side.rows() > 1) side_variants_ = pool.upload(side.data(), side.bytes(), stream());
  }
  variants_ = pool.upload(problem().x.data(), problem().x.bytes(), stream());
  snapshot_ = pool.take(static_cast<std::size_t>(call.m * cols * size_of(dtype)));
  log_ = pool.take(sizeof(Log));
  arguments_ =
      setup_.operation->stage_call(call, {x_.placed(), y_.placed(), side_.matrix().placed(), setup_.workspace.span()});
  output_ = {.data = y_.data(), .row_stride = y_.pitch()};
}

void StagedCall::project() { output_ = setup_.plan->plan->project(arguments_, stream().handle()); }

void StagedCall::capture() {
  stream().sync();
  graph_ = bench_->device().capture(stream(), [this] { project(); });
}

void StagedCall::begin(std::int64_t runs) {
  const Log fresh;
  bench_->device().copy(log_.data(), &fresh, sizeof fresh, stream());
  first_run_ = runs_;
  refusal_.reset();
  // A single run is judged on the host alone.
  if (runs == 1 || low_.data() != nullptr) return;
  const reference::Intervals intervals = reference::intervals(problem(), setup_.level);
  low_ = bench_->pool().upload(intervals.low.data(), intervals.low.bytes(), stream());
  high_ = bench_->pool().upload(intervals.high.data(), intervals.high.bytes(), stream());
}

std::uint32_t StagedCall::y_before_bits() const {
  const std::optional<float> value = problem().call.y_before;
  return value ? std::bit_cast<std::uint32_t>(round_to(problem().y_dtype, *value)) : kUnwrittenBits;
}

void StagedCall::take_turn(bool feeds) {
  const std::int64_t k = problem().x.cols();
  const std::int64_t cols = problem().cols;
  Turn turn{.m = problem().call.m,
            .log = &device_log()->turns,
            .early = uncollected_ && problem().call.early_consumer,
            .x = reinterpret_cast<std::uint16_t*>(x_.data()),
            .k = k,
            .ldx = x_.pitch(),
            .y = output_.data,
            .y_is_f32 = problem().y_dtype == reference::Dtype::kF32,
            .cols = cols,
            .row_stride = output_.row_stride,
            .col_stride = output_.col_stride,
            .next_y = feeds ? y_before_bits() : kUnwrittenBits};
  if (feeds) turn.next_x = row_of<std::uint16_t>(variants_, runs_ % problem().variants, k);
  if (uncollected_) {
    const std::int64_t variant = (runs_ - 1) % problem().variants;
    turn.last_x = row_of<std::uint16_t>(variants_, variant, k);
    turn.run = static_cast<std::uint64_t>(runs_ - 1);
    turn.snapshot = snapshot_.data();
    if (low_.data() != nullptr && !refusal_) {
      turn.low = row_of<float>(low_, variant, cols);
      turn.high = row_of<float>(high_, variant, cols);
    }
  }
  if (side_variants_.data() != nullptr) write_side(turn, feeds);
  uncollected_ = false;
  if (turn.m == 0) return;
  if (feeds && problem().call.late_x) delay_inputs(turn);
  bench_->device().run_turn(turn, stream());
}

// After the last run it gets the variant that it was sealed with.
void StagedCall::write_side(Turn& turn, bool feeds) const {
  const std::int64_t variants = problem().side.rows();
  turn.side = reinterpret_cast<std::uint16_t*>(side_.matrix().data());
  turn.side_words = static_cast<std::int64_t>(problem().side.row_bytes() / 2);
  turn.next_side = row_of<std::uint16_t>(side_variants_, feeds ? runs_ % variants : 0, turn.side_words);
  if (uncollected_) turn.last_side = row_of<std::uint16_t>(side_variants_, (runs_ - 1) % variants, turn.side_words);
}

// x is NaN already.
void StagedCall::delay_inputs(Turn& turn) {
  turn.delay_microseconds = kLateMicroseconds;
  if (turn.side == nullptr) return;
  turn.last_side = nullptr;
  bench_->device().fill(turn.side, kAroundInput, problem().side.row_bytes(), stream());
}

void StagedCall::feed() {
  if (!refusal_) take_turn(true);
}

void StagedCall::run() {
  if (refusal_) return;
  ++runs_;
  uncollected_ = true;
  try {
    if (graph_) {
      graph_->launch(stream());
    } else {
      project();
    }
  } catch (const Refusal& refusal) {
    refusal_ = refusal;
  }
}

void StagedCall::finish() {
  if (uncollected_) take_turn(false);
}

void StagedCall::require_no_stray_writes(const Log& log) const {
  if (log.stray_in_y != kNone) throw CaseFailure("guard", "the call wrote outside y, " + y_.locate(log.stray_in_y));
  if (log.stray_in_x != kNone) throw CaseFailure("guard", "the call wrote beside x, " + x_.locate(log.stray_in_x));
  if (log.turns.changed_x != kNone) {
    const auto k = static_cast<std::uint64_t>(problem().x.cols());
    throw CaseFailure("input", fmt::format("the call changed x, at row {}, column {}", log.turns.changed_x / k,
                                           log.turns.changed_x % k));
  }
  if (log.turns.changed_side != kNone || !side_.intact(bench_->pool(), stream()))
    throw CaseFailure("input", fmt::format("the call changed {}, or wrote beside it", problem().side_name));
}

void StagedCall::require_untouched(const Matrix& y) const {
  const std::uint32_t mask = y.dtype() == reference::Dtype::kF32 ? ~0U : 0xffff0000U;
  for (std::int64_t i = 0; i < y.rows(); ++i) {
    for (std::int64_t j = 0; j < y.cols(); ++j) {
      if (std::bit_cast<std::uint32_t>(y.at(i, j)) == (y_before_bits() & mask)) continue;
      throw CaseFailure("guard", fmt::format("a refused call changed y, at row {}, column {}", i, j));
    }
  }
}

std::string StagedCall::describe_runs(const TurnLog& log) const {
  const char* const noun = graph_ ? "replay" : "call";
  if (log.first_wrong == kNone) return runs_ > 1 ? fmt::format("\nin {} {}", noun, runs_) : "";
  const auto runs = static_cast<std::uint64_t>(runs_ - first_run_);
  std::string text = fmt::format("\n{} of {} {}s were wrong", log.wrong_runs, runs, noun);
  if (log.first_wrong == 1 && log.wrong_runs + 1 == runs) return text + ": only after the first " + noun;
  if (log.wrong_runs < runs) text += fmt::format("; this is the first of them, {} {}", noun, log.first_wrong + 1);
  return text;
}

std::optional<Harvest> StagedCall::harvest() {
  Device& device = bench_->device();
  device.find_other(x_.whole().data(), kAroundInput, x_.whole().bytes(), &device_log()->stray_in_x, stream());
  device.find_other(y_.whole().data(), kUnwritten, y_.whole().bytes(), &device_log()->stray_in_y, stream());
  Log log;
  Harvest harvest{.y = Matrix(problem().call.m, problem().cols, problem().y_dtype)};
  device.copy(&log, log_.data(), sizeof log, stream());
  device.copy(harvest.y.data(), snapshot_.data(), harvest.y.bytes(), stream());
  stream().sync();
  require_no_stray_writes(log);

  const bool any_wrong = log.turns.first_wrong != kNone;
  if (refusal_ && !any_wrong) {
    if (!bench_->candidate().traits().owns_output) require_untouched(harvest.y);
    return std::nullopt;
  }
  route_ = bench_->route_of(*setup_.plan->plan, arguments_);
  harvest.variant = (any_wrong ? static_cast<std::int64_t>(log.turns.first_wrong) : runs_ - 1) % problem().variants;
  harvest.judgement = judge(problem(), harvest.y, setup_.level, harvest.variant);
  std::optional<reference::Violation>& violation = harvest.judgement.violation;
  if (any_wrong && !violation) violation = {"element", "the device found an element outside its interval"};
  if (violation) violation->message += describe_runs(log.turns);
  return harvest;
}

std::string StagedCall::likely_cause(const Harvest& wrong) {
  constexpr int kRepeats = 3;
  bool varies = false;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    runs_ = wrong.variant;
    begin(1);
    feed();
    run();
    finish();
    const std::optional<Harvest> again = harvest();
    if (!again) break;
    if (!again->judgement.violation) return "a race, or what an earlier call left: repeated alone, the call was right";
    varies = varies || std::memcmp(again->y.data(), wrong.y.data(), wrong.y.bytes()) != 0;
  }
  const std::string cause = wrong.judgement.violation ? wrong.judgement.violation->cause : "";
  return cause.empty() && varies ? "a race, or what an earlier call left: each repeat gives other bits" : cause;
}

}  // namespace thinmm::harness
