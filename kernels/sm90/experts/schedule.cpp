#include "sm90/experts/schedule.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "plan/buffer.hpp"

namespace thinmm::sm90::experts {
namespace {

using format::ExpertMatrix;

std::size_t direct_width(std::int64_t m) {
  return std::lower_bound(kDirectWidths.begin(), kDirectWidths.end() - 1, m) - kDirectWidths.begin();
}

// The direct kernels start sooner, but read an expert again for each group of tokens that names it.
bool is_worth_rereading(const format::PackedExperts& layer, std::int64_t m, std::int64_t top_k) {
  constexpr std::int64_t kMostDirectSlots = 256;
  constexpr double kSkew = 3;  // how much likelier two real tokens are to meet than evenly routed ones
  constexpr double kBytesInTheTimeSaved = 12e6;
  // By width. Beyond these the grouped kernel's higher rate counts for more.
  constexpr std::array<double, kDirectWidths.size()> kMostBytes{1e9, 1e9, 3.2e8};
  const auto slots = static_cast<double>(m * top_k);
  const auto bytes = static_cast<double>(layer.expert_bytes);
  const std::int64_t others = m - ceil_div(m, ceil_div<std::int64_t>(m, kDirectWidths.back()));
  const double repeats = std::min(slots, kSkew * slots * static_cast<double>(others * top_k) / (2 * layer.experts));
  return top_k <= kMostDirectTopK && m * top_k <= kMostDirectSlots && slots * bytes < kMostBytes.at(direct_width(m)) &&
         repeats * bytes < kBytesInTheTimeSaved;
}

// Sorting x costs a pass over it, which only long products make up for.
bool is_bound_by_arithmetic(const format::PackedExperts& layer, std::size_t slots) {
  constexpr std::size_t kLeastExpertTokens = 112;
  constexpr std::uint32_t kLeastInner = 384;
  return slots >= kLeastExpertTokens * layer.experts && layer.inner >= kLeastInner;
}

// A claim takes two trips to L2, which a single stage does not hide.
Phase phase_of(const format::ExpertPart& part, std::uint32_t job_tiles) {
  constexpr std::uint32_t kLeastClaimStages = 2;
  return {.jobs = ceil_div(part.row_tiles, job_tiles), .run = ceil_div(kLeastClaimStages, part.k_blocks)};
}

// Down's jobs come last, and a few long ones would leave most of the card idle at the end. Each part is stored and
// read again, though, which many tokens make costly.
std::uint32_t split_of(const format::ExpertPart& down, std::size_t jobs, std::size_t expert_tokens) {
  constexpr std::size_t kManyTokens = 72;
  constexpr std::uint32_t kLeastPartStages = 8;
  constexpr std::size_t kEnoughJobs = 512;
  const std::uint32_t most =
      std::clamp(down.k_blocks / kLeastPartStages, 1U, expert_tokens < kManyTokens ? kMostSplit : kMostSplit - 1);
  return static_cast<std::uint32_t>(std::min<std::size_t>(most, ceil_div(kEnoughJobs, jobs)));
}

}  // namespace

Schedule Schedule::of(const format::PackedExperts& layer, std::int64_t m, std::int64_t top_k, bool batch_invariant) {
  Schedule schedule{.is_direct = !batch_invariant && is_worth_rereading(layer, m, top_k),
                    .width = direct_width(m),
                    .launch_tokens = std::min(m, kMostSlots / top_k)};
  const auto slots = static_cast<std::size_t>(schedule.launch_tokens * top_k);
  schedule.cta = is_bound_by_arithmetic(layer, slots) ? 1 : 0;
  const GroupedCta& cta = kGroupedCtas[schedule.cta];
  schedule.gate_up = phase_of(layer.part(ExpertMatrix::kGate), cta.job_tiles() / 2);
  schedule.down = phase_of(layer.part(ExpertMatrix::kDown), cta.job_tiles());
  ScratchLayout& scratch = schedule.scratch;
  const auto take = [&](std::size_t bytes) {
    return std::exchange(scratch.bytes, scratch.bytes + round_up(bytes, kBufferAlignment));
  };
  const auto take_operand = [&](std::size_t columns) {
    return take(slots * round_up<std::size_t>(columns, format::kTileColumns) * sizeof(std::uint16_t));
  };
  scratch.h = take_operand(layer.inner);
  if (schedule.is_direct) return schedule;

  const std::size_t most_experts = std::min<std::size_t>(layer.experts, slots);
  const std::size_t most_tiles = schedule.most_token_tiles = most_experts + slots / cta.tokens;
  if (!cta.gathers_x) {
    scratch.sorted_x = take_operand(layer.hidden);
  } else if (!batch_invariant) {
    const std::size_t likely_tiles = std::max(most_experts, slots / cta.tokens);
    schedule.down.split =
        split_of(layer.part(ExpertMatrix::kDown), likely_tiles * schedule.down.jobs, slots / layer.experts);
  }
  scratch.parts = take(schedule.down.split * slots * layer.hidden * sizeof(std::uint16_t));
  scratch.counters = take(sizeof(Counters));
  scratch.finished = take(most_tiles * sizeof(std::uint32_t));
  scratch.shares = take(most_tiles * sizeof(Share));
  scratch.token_at = take(slots * sizeof(std::uint32_t));
  scratch.position_of = take(slots * sizeof(std::uint32_t));
  return schedule;
}

const char* Schedule::name() const {
  constexpr std::array<const char*, kMostSplit> kGrouped{"grouped", "grouped:split=2", "grouped:split=3",
                                                         "grouped:split=4"};
  if (is_direct) return std::array{"direct", "direct:width=4", "direct:width=8"}.at(width);
  return cta != 0 ? "grouped:width=192" : kGrouped.at(down.split - 1);
}

}  // namespace thinmm::sm90::experts
