// A run of the fuzzer, and what it reached.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "fuzz/profile.hpp"
#include "fuzz/saved_case.hpp"
#include "fuzz/shrink.hpp"
#include "harness/client/worker.hpp"

namespace thinmm::fuzz {

struct FuzzOptions {
  std::uint64_t seed = 0;
  reference::Level level = reference::Level::kStrict;
  // It ends at the first of these limits.
  double seconds = 60;
  std::int64_t cases = std::numeric_limits<std::int64_t>::max();
  std::int64_t failures = 1;
  // Of the one stream of cases that the seed defines, it takes every shards-th, starting with this one.
  int shard = 0;
  int shards = 1;
  std::vector<std::string> properties;     // none: all that apply
  std::vector<std::int64_t> token_counts;  // none: any
  double shrink_seconds = 20;
  double deadline_seconds = 0;  // for one case; 0: by its size
  Rerun rerun;
};

struct Tally {
  std::string name;
  std::int64_t cases = 0;  // that ran to a pass or a failure
  std::int64_t skipped = 0;
};

struct Failure {
  std::string property;
  Shrunk shrunk;
  std::string rerun;
};

struct TokenClass {
  std::int64_t last = 0;  // it starts after the class before it
  std::string name;
  std::int64_t calls = 0;
};

struct FuzzReport {
  Tally total;
  std::vector<Tally> properties;
  std::vector<TokenClass> token_classes;
  std::map<std::string, std::int64_t> calls_by_route;  // 0 for a listed route that was not reached
  bool layers_only = false;
  std::vector<Failure> failures;

  // Whether any value of y, or of unpacked weights, was looked at: calls of no tokens show nothing.
  [[nodiscard]] bool verified_anything() const;
  [[nodiscard]] bool passed() const { return failures.empty() && verified_anything(); }
};

// Loads the candidate, and tries whether it takes other shapes than the workload's.
Profile profile_of(harness::Worker& worker, const FuzzOptions& options);

// Calls on_case after every case. Throws support::InputError for a property that is unknown or does not apply, or
// a candidate that does not load.
FuzzReport run_campaign(harness::Worker& worker, const FuzzOptions& options,
                        const std::function<void(const FuzzReport&)>& on_case = {});

}  // namespace thinmm::fuzz
