// A candidate shares the thread's floating-point mode with the reference. One that flushes subnormals, as a library
// linked with -ffast-math or torch.set_flush_denormal() does, would blind the reference to the same fault.
#pragma once

#include <cfenv>

namespace thinmm::harness {

// An adapter keeps one around everything that its candidate does.
struct RestoreArithmetic {
  ~RestoreArithmetic() { std::fesetenv(FE_DFL_ENV); }
};

}  // namespace thinmm::harness
