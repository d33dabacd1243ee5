// From a failing case to a least one that fails in the same way.
#pragma once

#include <functional>
#include <string>

#include "fuzz/profile.hpp"
#include "harness/client/worker.hpp"
#include "harness/protocol/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::fuzz {

struct Shrunk {
  reference::Case test;
  harness::Verdict verdict;
  std::string note;  // for the user: whether time ran out, and whether the case fails by itself
};

// Takes a case whose verdict is a failure, and searches for `seconds` at most. The result is then tried in a new
// worker, as a replay would run it. A positive deadline_seconds is passed on to run_case.
Shrunk shrink(harness::Worker& worker, const reference::Case& test, const harness::Verdict& verdict, double seconds,
              double deadline_seconds = 0);

using Runner = std::function<harness::Verdict(const reference::Case&)>;

// The search itself, which gives `run` valid cases only.
Shrunk shrink_with(const Runner& run, const reference::Case& test, const harness::Verdict& verdict, double seconds);

}  // namespace thinmm::fuzz
