#include "perf/statistics/bootstrap.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "support/hash.hpp"

namespace thinmm::perf {
namespace {

constexpr double kNormalQuantile = 1.959964;
constexpr std::uint64_t kReplayCostFamily = ~std::uint64_t{0};

// Student's t at 97.5%: exact for 1 and 2 degrees of freedom, then by its Cornish-Fisher series.
double student_quantile(double freedom) {
  if (freedom < 2) return 12.706;
  if (freedom < 3) return 4.303;
  return kNormalQuantile + ((2.3724 + ((2.8227 + (2.5561 / freedom)) / freedom)) / freedom);
}

double exponential_weight(std::uint64_t family, std::int64_t group, std::size_t resample) {
  return -std::log(
      support::unit_interval(support::hash(support::hash(family, static_cast<std::uint64_t>(group)), resample)));
}

std::vector<std::int64_t> distinct(std::vector<std::int64_t> groups) {
  std::sort(groups.begin(), groups.end());
  groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  return groups;
}

template <typename Read>
auto column(std::span<const Pair> pairs, Read read) {
  std::vector<std::decay_t<std::invoke_result_t<Read, const Pair&>>> values;
  values.reserve(pairs.size());
  for (const Pair& pair : pairs) values.push_back(std::invoke(read, pair));
  return values;
}

struct Ranked {
  double value;
  std::size_t group;  // an index into the weights
};

double weighted_median(const std::vector<Ranked>& sorted, const std::vector<double>& weights) {
  double remaining = 0;
  for (const Ranked& entry : sorted) remaining += weights[entry.group] / 2;
  for (const Ranked& entry : sorted) {
    remaining -= weights[entry.group];
    if (remaining <= 0) return entry.value;
  }
  return sorted.back().value;
}

// The Bayesian bootstrap understates a variance by this factor.
double bootstrap_share(double groups) { return (groups - 1) / (groups + 1); }

// Of the median, if every value were independent: from the order statistics that bracket it 19 times in 20.
double independent_variance(const std::vector<Ranked>& sorted) {
  const auto count = static_cast<double>(sorted.size());
  const double rank = std::max(0.0, std::round((count - 1 - (kNormalQuantile * std::sqrt(count))) / 2));
  const auto outside = static_cast<std::size_t>(rank);
  const double span = sorted[sorted.size() - 1 - outside].value - sorted[outside].value;
  const double ranks_in_one_error = std::sqrt(count) / 2;
  return std::pow(span / (count - 1 - (2 * rank)) * ranks_in_one_error, 2);
}

}  // namespace

Resampled::Resampled(double value) : value_(value), resamples_(kResamples, value) {}

Resampled Resampled::median(std::span<const double> values, std::span<const std::int64_t> groups,
                            std::uint64_t family) {
  const std::vector<std::int64_t> names = distinct({groups.begin(), groups.end()});
  if (names.size() < 2) throw std::invalid_argument("an interval needs samples from at least two groups");

  std::vector<Ranked> sorted;
  sorted.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto name = std::lower_bound(names.begin(), names.end(), groups[i]);
    sorted.push_back({values[i], static_cast<std::size_t>(name - names.begin())});
  }
  std::sort(sorted.begin(), sorted.end(), [](const Ranked& a, const Ranked& b) { return a.value < b.value; });

  Resampled result(perf::median({values.begin(), values.end()}));
  result.groups_ = names.size();
  std::vector<double> weights(names.size());
  for (std::size_t resample = 0; resample < kResamples; ++resample) {
    for (std::size_t i = 0; i < names.size(); ++i) weights[i] = exponential_weight(family, names[i], resample);
    result.resamples_[resample] = weighted_median(sorted, weights);
  }
  // Where each group happens to have half of its values on either side, no weights move the median, however noisy the
  // values are. That is one time in ten for four groups of four.
  result.widen_to(independent_variance(sorted) * bootstrap_share(static_cast<double>(names.size())));
  return result;
}

Resampled Resampled::median_of_ratios(std::span<const double> ratios, std::span<const std::int64_t> groups,
                                      std::uint64_t family) {
  std::vector<double> logarithms(ratios.size());
  std::ranges::transform(ratios, logarithms.begin(), [](double ratio) { return std::log(ratio); });
  Resampled result = median(logarithms, groups, family);
  for (double& resample : result.resamples_) resample = std::exp(resample);
  result.value_ = perf::median({ratios.begin(), ratios.end()});
  return result;
}

void Resampled::widen_to(double variance) {
  for (const double resample : resamples_) variance -= std::pow(resample - value_, 2) / kResamples;
  if (variance <= 0) return;
  const double range = std::sqrt(12 * variance);  // of uniform noise
  const auto seed = std::bit_cast<std::uint64_t>(variance);
  for (std::size_t i = 0; i < kResamples; ++i)
    resamples_[i] += range * (support::unit_interval(support::hash(seed, i)) - 0.5);
}

// Student's interval on the bootstrap's standard error, in the logarithm where there is one. On a dozen groups the
// resamples of a median are lumpy and lopsided, and their percentiles miss the truth too often.
Estimate Resampled::estimate() const {
  const bool positive = value_ > 0 && std::ranges::min(resamples_) > 0;
  double squares = 0;
  for (const double resample : resamples_)
    squares += std::pow(positive ? std::log(resample / value_) : resample - value_, 2);
  const auto groups = static_cast<double>(groups_);
  const double reach = student_quantile(groups - 1) * std::sqrt(squares / kResamples / bootstrap_share(groups));
  if (positive) return {value_, value_ * std::exp(-reach), value_ * std::exp(reach)};
  return {value_, value_ - reach, value_ + reach};
}

template <typename Operation>
Resampled& Resampled::combine(const Resampled& other, Operation operation) {
  value_ = operation(value_, other.value_);
  groups_ = std::min(groups_, other.groups_);
  std::transform(resamples_.begin(), resamples_.end(), other.resamples_.begin(), resamples_.begin(), operation);
  return *this;
}

Resampled Resampled::pow(double exponent) const {
  return Resampled(*this).combine(Resampled(exponent), [](double base, double power) { return std::pow(base, power); });
}

Resampled Resampled::at_least(double least) const {
  return Resampled(*this).combine(Resampled(least), [](double a, double b) { return std::max(a, b); });
}

Resampled operator+(Resampled left, const Resampled& right) { return left.combine(right, std::plus<>()); }
Resampled operator-(Resampled left, const Resampled& right) { return left.combine(right, std::minus<>()); }
Resampled operator*(Resampled left, const Resampled& right) { return left.combine(right, std::multiplies<>()); }
Resampled operator/(Resampled left, const Resampled& right) { return left.combine(right, std::divides<>()); }

double median(std::vector<double> values) {
  if (values.empty()) throw std::invalid_argument("the median of no samples");
  std::sort(values.begin(), values.end());
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

double median_of(std::size_t count, const std::function<double()>& read) {
  std::vector<double> readings(count);
  std::ranges::generate(readings, read);
  return median(readings);
}

std::size_t count_groups(std::span<const Pair> pairs) { return distinct(column(pairs, &Pair::group)).size(); }

Resampled replay_cost(std::span<const Pair> one_and_two) {
  const auto costs = column(one_and_two, [](const Pair& pair) { return (2 * pair.baseline_us) - pair.candidate_us; });
  return Resampled::median(costs, column(one_and_two, &Pair::group), kReplayCostFamily).at_least(0);
}

Comparison compare_pairs(std::span<const Pair> pairs, const Resampled& replay_cost_us, std::uint64_t family) {
  const auto net = [&](double time_us) { return std::max(time_us - replay_cost_us.value(), kLeastTimeUs); };
  const auto ratios = column(pairs, [&](const Pair& pair) { return net(pair.baseline_us) / net(pair.candidate_us); });
  const double baseline_us = median(column(pairs, &Pair::baseline_us));
  const double candidate_us = median(column(pairs, &Pair::candidate_us));

  // How far each resample of the replay's cost moves the ratio.
  const auto resampled_net = [&](double time_us) {
    return (Resampled(time_us) - replay_cost_us).at_least(kLeastTimeUs) / Resampled(net(time_us));
  };
  const Resampled cost_effect = resampled_net(baseline_us) / resampled_net(candidate_us);

  return {.baseline_us = net(baseline_us),
          .speedup = Resampled::median_of_ratios(ratios, column(pairs, &Pair::group), family) * cost_effect,
          .raw_speedup = median(column(pairs, [](const Pair& pair) { return pair.baseline_us / pair.candidate_us; }))};
}

}  // namespace thinmm::perf
