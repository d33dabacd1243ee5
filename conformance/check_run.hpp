// What a check works with: subjects to test on, and a way to run cases that keeps the score.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "conformance/check_stage.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::conformance {

using Counts = std::vector<std::int64_t>;

// x without probe rows, which would hide a lost term or rounding in a row where one happens to fall.
inline constexpr reference::XFamily kDense = reference::XFamily::kHeavyTails;

// A weight matrix, or a layer of experts, to test on.
struct Subject {
  reference::Layer layer;
  reference::Weights weights;
  std::uint64_t x_seed = 0;

  // `how`, for m tokens and on the rows of W that the layer uses for them.
  [[nodiscard]] reference::Call call(std::int64_t m, reference::Call how = {}) const;
  [[nodiscard]] reference::Step step(reference::Op op, std::int64_t m, const reference::Call& how = {}) const;
  // One such call for each count, in one case.
  [[nodiscard]] reference::Case calls(const Counts& counts, const reference::Call& how = {}) const;
  [[nodiscard]] Subject with(reference::WeightFamily family) const;
};

class CheckRun {
 public:
  // Thrown through a check that has failed often enough.
  struct Enough {};

  CheckRun(harness::Worker& worker, CheckOptions options, CheckObserver observer);

  [[nodiscard]] harness::Worker& worker() const { return *worker_; }
  // In another process, which spares the caches of the usual one.
  [[nodiscard]] harness::Worker& second_worker() { return second_worker_; }
  [[nodiscard]] const CheckOptions& options() const { return options_; }
  [[nodiscard]] const harness::Traits& traits() const { return traits_; }
  [[nodiscard]] const reference::Workload& workload() const { return worker_->options().workload; }
  // On the host, or under --small.
  [[nodiscard]] bool reduced() const;
  [[nodiscard]] std::int64_t replays() const;

  [[nodiscard]] Subject shape(std::int64_t n, std::int64_t k, reference::Dtype dtype = reference::Dtype::kBf16) const;
  [[nodiscard]] Subject experts(std::int64_t hidden, const reference::Experts& experts) const;
  [[nodiscard]] Subject whole(const reference::Layer& layer) const;
  // `extra`, then the workload's projections. A reduced run gets small stand-ins for large layers or, if the candidate
  // takes no other shapes, the layers themselves for few tokens.
  std::vector<Subject> layers(std::initializer_list<Subject> extra = {});
  // The cheapest shape that the candidate takes, for checks that need very many rows or calls. On a GPU it is large
  // enough for fast kernels. Empty if the candidate takes only the workload's layers.
  std::optional<Subject> smallest_shape();
  // The user's token counts, or else these.
  [[nodiscard]] Counts all_counts(const Counts& usual) const;
  // Likewise, but no more than ten, evenly spread.
  [[nodiscard]] Counts counts(const Counts& usual) const;

  // Runs a case at the chosen level and records its verdict.
  harness::Verdict run(reference::Case test);
  // Likewise, and again in the second worker, where every output must have the same bits.
  void run_in_two_processes(reference::Case test);
  // Does not record it.
  harness::Verdict attempt(harness::Worker& worker, reference::Case& test) const;
  void record(const reference::Case& test, const harness::Verdict& verdict);
  // Likewise, but never throws Enough.
  void record_last(const reference::Case& test, const harness::Verdict& verdict);
  void note(const std::string& text);

  void begin_check(const std::string& name);
  // `why_not` is the reason if the check did not apply.
  void end_check(const std::string& why_not);
  // Takes over what another run has found.
  void add(const CheckReport& other);
  [[nodiscard]] std::int64_t failed_checks() const;
  [[nodiscard]] CheckReport report() const;

 private:
  bool takes_shape(std::int64_t n, std::int64_t k);
  void record_errors(const reference::Case& test, const harness::Verdict& verdict);

  harness::Worker* worker_;
  harness::Worker second_worker_;
  CheckOptions options_;
  CheckObserver observer_;
  harness::Traits traits_;
  std::map<std::pair<std::int64_t, std::int64_t>, bool> takes_shape_;
  bool few_tokens_ = false;  // in this check
  support::Stopwatch watch_;
  std::vector<CheckResult> results_;
  std::map<std::pair<std::string, std::int64_t>, reference::Errors> errors_;
  std::set<std::string> routes_;
};

}  // namespace thinmm::conformance
