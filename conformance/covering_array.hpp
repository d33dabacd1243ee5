// Few rows in which every level of each factor meets every level of each other one.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace thinmm::conformance {

using Levels = std::vector<std::size_t>;  // one for each factor

// `counts` has each factor's number of levels. Every row is `allowed`. A pair is left out if it is not allowed even
// with all other factors at level 0, which should therefore be the cheapest.
std::vector<Levels> covering_array(const Levels& counts, const std::function<bool(const Levels&)>& allowed);

}  // namespace thinmm::conformance
