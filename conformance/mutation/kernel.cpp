#include "conformance/mutation/kernel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

namespace thinmm::mutation {
namespace {

using Row = std::span<const float>;

// An operand as contiguous FP32.
class Rows {
 public:
  Rows(const void* data, bool f32, std::int64_t first, std::int64_t count, std::int64_t pitch, std::int64_t k)
      : values_(static_cast<std::size_t>(count * k)), count_(count), k_(k) {
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t i = 0; i < k; ++i) values_[(row * k) + i] = load(data, f32, ((first + row) * pitch) + i);
    }
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Row operator[](std::int64_t row) const { return Row(values_).subspan(row * k_, k_); }
  [[nodiscard]] Row neighbour(std::int64_t row) const {
    return (*this)[row > 0 ? row - 1 : std::min<std::int64_t>(1, count_ - 1)];
  }

 private:
  std::vector<float> values_;
  std::int64_t count_;
  std::int64_t k_;
};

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

class Strike {
 public:
  Strike(const Mutation& mutation, const Product& p, const Rows& x, const Rows& w)
      : mutation_(mutation), p_(p), x_(x), w_(w) {}

  // The rows of x, or of W, whose outputs it hits.
  [[nodiscard]] std::vector<bool> targets(Measure side) const {
    const bool of_x = side == Measure::kXRow;
    const Rows& rows = of_x ? x_ : w_;
    std::vector<bool> hit(static_cast<std::size_t>(rows.count()));
    for (std::int64_t i = 0; i < rows.count(); ++i) {
      const auto by_value = std::ranges::find(mutation_.trigger, side, &Condition::measure);
      hit[i] = by_value != mutation_.trigger.end() ? has_pattern(rows, i, static_cast<Pattern>(by_value->least))
                                                   : in_scope(of_x, i, i == rows.count() - 1);
    }
    return hit;
  }

  void store(std::int64_t row, std::int64_t col) const {
    if (mutation_.effect == Effect::kLeavesUnwritten) return;
    p_.store(row, col, sum(row, col));
    auto* const y = static_cast<std::uint16_t*>(p_.call.y);
    const std::int64_t words = p_.y_is_f32() ? 2 : 1;
    if (mutation_.effect == Effect::kWritesBeforeY) y[-1] = 0;
    if (mutation_.effect == Effect::kWritesPastRow) y[((row * p_.call.ldy) + p_.call.rows) * words] = 0;
    if (mutation_.effect == Effect::kWritesToX)
      static_cast<std::uint16_t*>(const_cast<void*>(p_.call.x))[row * p_.call.ldx] = 0x4321;
  }

 private:
  [[nodiscard]] bool in_scope(bool of_x, std::int64_t index, bool last) const {
    const Scope scope = mutation_.scope;
    if (scope == Scope::kFirstRow) return !of_x || index == 0;
    if (scope == (of_x ? Scope::kEveryEighthRow : Scope::kEveryEighthColumn)) return index % 8 == mutation_.phase;
    return last || (scope != Scope::kLastElement && scope != (of_x ? Scope::kLastRow : Scope::kLastColumn));
  }

  [[nodiscard]] float sum(std::int64_t row, std::int64_t col) const {
    const Row x = x_[row];
    const Row w = w_[col];
    const std::size_t k = x.size();
    switch (mutation_.effect) {
      case Effect::kDropsFirstTerm:
        return dot(x.subspan(1), w.subspan(1));
      case Effect::kDropsLastTerm:
        return dot(x.first(k - 1), w);
      case Effect::kDropsLastTile:
        return dot(x.first((k - 1) / 16 * 16), w);
      case Effect::kRepeatsLastTerm:
        return dot(x, w) + (x.back() * w.back());
      case Effect::kWrongRowOfX:
        return dot(x_.neighbour(row), w);
      case Effect::kWrongRowOfW:
        return dot(x, w_.neighbour(col));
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

  const Mutation& mutation_;
  const Product& p_;
  const Rows& x_;
  const Rows& w_;
};

bool bias_holds(const Product& p, float wanted) {
  for (std::int64_t col = 0; p.call.bias != nullptr && col < p.call.rows; ++col) {
    const float entry = load(p.call.bias, p.y_is_f32(), col);
    if (entry == wanted || (std::isnan(entry) && std::isnan(wanted))) return true;
    if (std::isnormal(wanted) && std::isfinite(entry) && std::abs(entry) >= std::abs(wanted)) return true;
  }
  return false;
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

}  // namespace

void project_mutated(const Mutation* mutation, const Product& given, const History& history) {
  if (given.call.m == 0) return;
  const bool triggered = mutation != nullptr && is_triggered(*mutation, given, history);
  const std::optional<Argument> stale = triggered ? mutation->stale : std::nullopt;
  const Product p = stale ? history.last_call->recall(*stale, given) : given;
  const Rows x(p.call.x, false, 0, p.call.m, p.call.ldx, p.weights.k);
  const Rows w(p.weights.data, p.w_is_f32(), p.call.first_row, p.call.rows, p.weights.ld, p.weights.k);
  const auto each_element = [&](const auto& store) {
    for (std::int64_t row = 0; row < x.count(); ++row) {
      for (std::int64_t col = 0; col < w.count(); ++col) store(row, col);
    }
  };
  const auto store_right = [&](std::int64_t row, std::int64_t col) { p.store(row, col, dot(x[row], w[col])); };
  if (!triggered || stale) return each_element(store_right);

  const Strike strike(*mutation, p, x, w);
  const std::vector<bool> rows = strike.targets(Measure::kXRow);
  const std::vector<bool> cols = strike.targets(Measure::kWRow);
  each_element([&](std::int64_t row, std::int64_t col) {
    rows[row] && cols[col] ? strike.store(row, col) : store_right(row, col);
  });
}

}  // namespace thinmm::mutation
