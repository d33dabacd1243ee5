// A candidate shares the thread's floating-point mode with the reference. One that flushes subnormals, as a library
// linked with -ffast-math or torch.set_flush_denormal() does, would blind the reference to the same fault.
#pragma once

#include <memory>

#include "harness/server/candidate/candidate.hpp"

namespace thinmm::harness {

// Restores the default mode now, and after everything that the candidate or one of its plans does.
std::unique_ptr<Candidate> with_arithmetic_restored(std::unique_ptr<Candidate> candidate);

}  // namespace thinmm::harness
