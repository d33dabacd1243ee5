// Says where a wrong output is wrong, and why if its values show that.
#pragma once

#include <cstdint>

#include "reference/judge.hpp"

namespace thinmm::reference {

// Adds the worst element and the pattern to the message, and sets the map and the cause. Errors are located by the
// bound on each element, whichever bound was broken.
void diagnose(const Problem& problem, const Matrix& y, std::int64_t variant, Violation& violation);

}  // namespace thinmm::reference
