#include "conformance/mutation/parts.hpp"

#include <array>
#include <cmath>

namespace thinmm::mutation {
namespace {

std::int64_t alignment_of(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer) | 256U;
  return static_cast<std::int64_t>(address & -address);
}

// In the order of Measure.
auto measures_of(const Product& p, const History& history) {
  const auto bit = [](bool set) -> std::int64_t { return set ? 1 : 0; };
  return std::to_array<std::int64_t>(
      {p.call.m, p.weights.n, p.weights.k, alignment_of(p.call.x), alignment_of(p.call.y), alignment_of(history.source),
       p.call.ldx - p.weights.k, p.call.ldy - p.call.rows, p.weights.ld - p.weights.k, history.call,
       history.last_m - p.call.m, bit(p.w_is_f32()), bit(p.has(THINMM_Y_F32)), bit(p.has(THINMM_COMPACT)),
       bit(p.has(THINMM_BATCH_INVARIANT)), bit(p.call.bias != nullptr), bit(p.call.first_row > 0)});
}

bool bias_holds(const Product& p, float wanted) {
  for (std::int64_t col = 0; p.call.bias != nullptr && col < p.call.rows; ++col) {
    const float entry = load(p.call.bias, p.y_is_f32(), col);
    if (entry == wanted || (std::isnan(entry) && std::isnan(wanted))) return true;
    if (std::isnormal(wanted) && std::isfinite(entry) && std::abs(entry) >= std::abs(wanted)) return true;
  }
  return false;
}

}  // namespace

float dot(Row x, Row w) {
  std::array<float, 8> lanes{};
  std::size_t i = 0;
  for (; i + lanes.size() <= x.size(); i += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += x[i + lane] * w[i + lane];
  }
  float sum = 0;
  for (; i < x.size(); ++i) sum += x[i] * w[i];
  for (const float lane : lanes) sum += lane;
  return sum;
}

bool has_pattern(const Rows& rows, std::int64_t index, Pattern pattern) {
  const Row row = rows[index];
  const auto any = [&](auto test) { return std::ranges::any_of(row, test); };
  const auto is_zero = [](float value) { return value == 0; };
  const auto reaches = [&](float size) { return any([size](float value) { return std::abs(value) >= size; }); };
  const bool zero = std::ranges::all_of(row, is_zero);
  switch (pattern) {
    case Pattern::kZero:
      return zero;
    case Pattern::kZeroBlock:
      for (std::size_t i = 0; !zero && i + 16 <= row.size(); i += 16) {
        if (std::ranges::all_of(row.subspan(i, 16), is_zero)) return true;
      }
      return false;
    case Pattern::kNegativeZero:
      return any([](float value) { return value == 0 && std::signbit(value); });
    case Pattern::kSubnormal:
      return any([](float value) { return std::fpclassify(value) == FP_SUBNORMAL; });
    case Pattern::kOutlier:
      return reaches(0x1p6F);
    case Pattern::kMassive:
      return reaches(0x1p13F);
    case Pattern::kSmall:
      return !zero && !reaches(0x1p-8F);
    case Pattern::kOneSign:
      return !any([](float value) { return value < 0; }) &&
             std::ranges::count_if(row, [](float value) { return value > 0; }) > 3;
    case Pattern::kConstant:
      return !zero && std::ranges::count(row, row.front()) == std::ssize(row);
    case Pattern::kRepeated:
      return index > 0 && std::ranges::equal(row, rows[index - 1]);
    default:
      return index + 1 < rows.count() &&
             std::ranges::any_of(rows[index + 1], [](float value) { return !std::isfinite(value); });
  }
}

bool is_triggered(const Mutation& mutation, const Product& p, const History& history) {
  const auto measures = measures_of(p, history);
  static_assert(measures.size() == static_cast<std::size_t>(Measure::kXRow));
  return std::ranges::all_of(mutation.trigger, [&](const Condition& condition) {
    if (condition.measure == Measure::kBiasEntry) return bias_holds(p, kBiasEntries.at(condition.least));
    return condition.measure >= Measure::kXRow ||
           condition.holds_for(measures.at(static_cast<std::size_t>(condition.measure)));
  });
}

bool in_scope(const Mutation& mutation, bool of_rows, std::int64_t index, std::int64_t count) {
  const Scope scope = mutation.scope;
  if (scope == Scope::kFirstRow) return !of_rows || index == 0;
  if (scope == (of_rows ? Scope::kEveryEighthRow : Scope::kEveryEighthColumn)) return index % 8 == mutation.phase;
  return index == count - 1 ||
         (scope != Scope::kLastElement && scope != (of_rows ? Scope::kLastRow : Scope::kLastColumn));
}

float struck_sum(Effect effect, const Rows& xs, std::int64_t row, const Rows& ws, std::int64_t col) {
  const Row x = xs[row];
  const Row w = ws[col];
  const std::size_t k = x.size();
  switch (effect) {
    case Effect::kDropsFirstTerm:
      return dot(x.subspan(1), w.subspan(1));
    case Effect::kDropsLastTerm:
      return dot(x.first(k - 1), w);
    case Effect::kDropsLastTile:
      return dot(x.first((k - 1) / 16 * 16), w);
    case Effect::kRepeatsLastTerm:
      return dot(x, w) + (x.back() * w.back());
    case Effect::kWrongRowOfX:
      return dot(xs.neighbour(row), w);
    case Effect::kWrongRowOfW:
      return dot(x, ws.neighbour(col));
    case Effect::kGivesNan:
      return NAN;
    case Effect::kTruncates:
      return from_bits(bits_of(dot(x, w)) & 0xffff0000U);
    case Effect::kBf16Partials:
      return round_to_bf16(dot(x.first(k / 2), w)) + round_to_bf16(dot(x.subspan(k / 2), w.subspan(k / 2)));
    case Effect::kSevenBitWeights: {
      std::vector<float> cut(w.begin(), w.end());
      for (float& value : cut) value = from_bits(bits_of(value) & 0xfffe0000U);
      return dot(x, cut);
    }
    default:
      return dot(x, w);
  }
}

void struck_store(Effect effect, const Product& p, std::int64_t row, std::int64_t col, float sum) {
  if (effect == Effect::kLeavesUnwritten) return;
  p.store(row, col, sum);
  auto* const y = static_cast<std::uint16_t*>(p.call.y);
  const std::int64_t words = p.y_is_f32() ? 2 : 1;
  if (effect == Effect::kWritesBeforeY) y[-1] = 0;
  if (effect == Effect::kWritesPastRow) y[((row * p.call.ldy) + p.call.rows) * words] = 0;
  if (effect == Effect::kWritesToX) static_cast<std::uint16_t*>(const_cast<void*>(p.call.x))[row * p.call.ldx] = 0x4321;
}

}  // namespace thinmm::mutation
