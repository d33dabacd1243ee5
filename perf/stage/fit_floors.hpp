// Which floors have a figure to judge in a run.
#pragma once

#include <string>
#include <vector>

#include "perf/stage/stage.hpp"

namespace thinmm::perf {

struct FittedFloors {
  Floors floors;
  std::string source;                 // empty if there are no floors
  std::vector<std::string> warnings;  // each floor of a user's file that is left out, and why
};

// Throws support::InputError if a user's file would judge nothing: the run would pass at any speed.
FittedFloors fit_floors(const StageOptions& options, const std::string& card);

}  // namespace thinmm::perf
