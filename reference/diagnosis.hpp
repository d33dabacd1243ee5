// Says where a wrong output is wrong, and why if its values show that.
#pragma once

#include <cstdint>
#include <string>

#include "reference/judge.hpp"

namespace thinmm::reference {

struct Diagnosis {
  std::string text;  // lines that each start with a line break: the worst element, then the pattern
  ErrorMap map;
  std::string cause;
};

// Locates errors by the bound on each element, whichever bound was broken.
Diagnosis diagnose(const Problem& problem, const Matrix& y, std::int64_t variant);

}  // namespace thinmm::reference
