#include "conformance/mutation/kernel.hpp"

#include <vector>

#include "conformance/mutation/parts.hpp"

namespace thinmm::mutation {
namespace {

// The rows of x, or of W, whose outputs the effect hits.
std::vector<bool> targets(const Mutation& mutation, Measure side, const Rows& rows) {
  const Condition* const by_value = mutation.condition_on(side);
  std::vector<bool> hit(static_cast<std::size_t>(rows.count()));
  for (std::int64_t i = 0; i < rows.count(); ++i) {
    hit[i] = by_value != nullptr ? has_pattern(rows, i, static_cast<Pattern>(by_value->least))
                                 : in_scope(mutation, side == Measure::kXRow, i, rows.count());
  }
  return hit;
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

  const std::vector<bool> rows = targets(*mutation, Measure::kXRow, x);
  const std::vector<bool> cols = targets(*mutation, Measure::kWRow, w);
  each_element([&](std::int64_t row, std::int64_t col) {
    if (!rows[row] || !cols[col]) return store_right(row, col);
    struck_store(mutation->effect, p, row, col, struck_sum(mutation->effect, x, row, w, col));
  });
}

}  // namespace thinmm::mutation
