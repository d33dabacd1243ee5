// Medians of paired timings and their bootstrap intervals.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace thinmm::perf {

// Two replays, back to back on the same x. Pairs of one group share a copy of the weights, and where a copy lies in
// memory moves its time: so the groups are what is independent, not the pairs.
struct Pair {
  double baseline_us = 0;
  double candidate_us = 0;
  std::int64_t group = 0;
};

// A figure and its 95% interval.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;

  [[nodiscard]] double relative_half_width() const { return (high - low) / (2 * value); }
};

// A figure and what it became in each bootstrap resample. Arithmetic works resample by resample, so sums and
// ratios inherit whatever uncertainty their terms have in common.
class Resampled {
 public:
  static constexpr std::size_t kResamples = 1000;

  // A figure known exactly.
  explicit Resampled(double value = 0);

  // The median of values; groups[i] is the group of values[i]. A resample gives each group a random weight (the
  // Bayesian bootstrap). The weight depends on family and group alone, so shapes that were timed on the same copies
  // of the weights move together if they name the same family. It is never surer than independent values would make it.
  static Resampled median(std::span<const double> values, std::span<const std::int64_t> groups, std::uint64_t family);
  // Resampled in the logarithm, so that no noise can make a resample negative.
  static Resampled median_of_ratios(std::span<const double> ratios, std::span<const std::int64_t> groups,
                                    std::uint64_t family);

  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] Estimate estimate() const;

  [[nodiscard]] Resampled pow(double exponent) const;
  [[nodiscard]] Resampled at_least(double least) const;
  friend Resampled operator+(Resampled left, const Resampled& right);
  friend Resampled operator-(Resampled left, const Resampled& right);
  friend Resampled operator*(Resampled left, const Resampled& right);
  friend Resampled operator/(Resampled left, const Resampled& right);

 private:
  template <typename Operation>
  Resampled& combine(const Resampled& other, Operation operation);

  // Adds independent noise to the resamples until they vary at least this much.
  void widen_to(double variance);

  double value_;
  std::vector<double> resamples_;
  std::size_t groups_ = SIZE_MAX;  // the fewest behind any term
};

// values must not be empty.
double median(std::vector<double> values);
// Of count readings in a row.
double median_of(std::size_t count, const std::function<double()>& read);

std::size_t count_groups(std::span<const Pair> pairs);

// The fixed cost of a replay, 2 t1 - t2, from pairs of a graph of one empty kernel (baseline) and one of two.
Resampled replay_cost(std::span<const Pair> one_and_two);

// A time from which the replay's cost was taken stays at least this, so that a ratio exists.
inline constexpr double kLeastTimeUs = 0.01;

struct Comparison {
  double baseline_us = 0;  // the median, less the replay's cost
  Resampled speedup;       // the median of the paired ratios, the replay's cost taken off both sides
  double raw_speedup = 0;  // the same with nothing taken off

  // Derived from the paired ratio, which drift does not move.
  [[nodiscard]] double candidate_us() const { return baseline_us / speedup.value(); }
};

// pairs must hold at least two groups.
Comparison compare_pairs(std::span<const Pair> pairs, const Resampled& replay_cost_us, std::uint64_t family = 0);

}  // namespace thinmm::perf
