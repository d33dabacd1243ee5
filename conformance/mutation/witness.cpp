#include "conformance/mutation/witness.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "conformance/mutation/witness_parts.hpp"
#include "conformance/mutation/words.hpp"

namespace thinmm::mutation {

Setting::Setting(const Mutation& mutation) {
  using enum Measure;
  for (const Measure alignment : {kXAlignment, kYAlignment, kWAlignment}) at(alignment) = 256;
  for (const Measure pattern : {kXRow, kWRow, kBiasEntry, kSlot}) at(pattern) = -1;
  at(kM) = 9;
  at(kN) = mutation.of_experts ? 24 : 17;
  at(kK) = 48;
  at(kCall) = 1;
  at(kExperts) = 5;
  at(kTopK) = 3;
  for (const Condition& condition : mutation.trigger) at(condition.measure) = condition.example;
  // So that an earlier call can differ in either.
  if (mutation.stale) at(kSliced) = 1;
  if (mutation.stale || at(kBiasEntry) >= 0) at(kBias) = 1;
  at(kM) = std::max(at(kM), at(kLoad));
  at(kExperts) = std::max(at(kExperts), at(kId) + 1);
}

std::uint32_t Setting::flags() const {
  const auto flag = [&](Measure measure, thinmm_flags bit) { return (*this)[measure] != 0 ? std::uint32_t{bit} : 0U; };
  return flag(Measure::kYF32, THINMM_Y_F32) | flag(Measure::kCompact, THINMM_COMPACT) |
         flag(Measure::kBatchInvariant, THINMM_BATCH_INVARIANT);
}

bool Range::admits(float got, bool f32) const {
  const bool finite = std::isfinite(least + most);
  if (!finite || !std::isfinite(got)) return finite == std::isfinite(got);
  const auto rounded = [&](double value) {
    return f32 ? static_cast<float>(value) : round_to_bf16(static_cast<float>(value));
  };
  return got >= rounded(least) && got <= rounded(most);
}

Range range_of_sum(const Product& p, std::int64_t row, std::int64_t col, double start, double unit) {
  double sum = start;
  double magnitudes = std::abs(sum);
  bool multiples = true;
  for (std::int64_t i = 0; i < p.weights.k; ++i) {
    const double term = double{p.x(row, i)} * p.w(col, i);
    sum += term;
    magnitudes += std::abs(term);
    multiples = multiples && term / unit == std::trunc(term / unit);
  }
  const double slack =
      multiples && magnitudes < 0x1p24 * unit ? 0 : static_cast<double>(p.weights.k + 1) * 0x1p-23 * magnitudes;
  return {sum - slack, sum + slack};
}

Product earlier_than(Product p, Argument argument) {
  if (argument == Argument::kX) p.call.x = static_cast<const std::uint16_t*>(p.call.x) - 8;
  if (argument == Argument::kM) --p.call.m;
  if (argument == Argument::kLdx) --p.call.ldx;
  if (argument == Argument::kY) p.call.y = static_cast<std::uint16_t*>(p.call.y) - 8;
  if (argument == Argument::kLdy) --p.call.ldy;
  if (argument == Argument::kFirstRow) --p.call.first_row;
  if (argument == Argument::kRows) --p.call.rows;
  if (argument == Argument::kBias) p.call.bias = nullptr;
  return p;
}

std::optional<std::string> find_witness(const Mutation& mutation) {
  const Setting is(mutation);
  const auto what_is_wrong = mutation.of_experts ? wrong_in_experts : wrong_in_projection;
  const std::string wrong = what_is_wrong(&mutation, is);
  if (wrong.empty()) return std::nullopt;
  if (!what_is_wrong(nullptr, is).empty()) throw std::logic_error("a false witness against: " + describe(mutation));
  return fmt::format("M={} N={} K={}: {}", is[Measure::kM], is[Measure::kN], is[Measure::kK], wrong);
}

}  // namespace thinmm::mutation
