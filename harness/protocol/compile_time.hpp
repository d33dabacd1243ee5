#pragma once

#include <cstdlib>

namespace thinmm::harness {

// The deadline of a step that may compile, in either process.
inline double compile_seconds() {
  constexpr double kUsual = 300;
  const char* given = std::getenv("THINMM_COMPILE_SECONDS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  const double seconds = given == nullptr ? 0 : std::strtod(given, nullptr);
  return seconds > 0 ? seconds : kUsual;
}

}  // namespace thinmm::harness
