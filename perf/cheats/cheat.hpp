// Ways to fool a benchmark. Each is built as a candidate of its own, in lib/cheats/.
#pragma once

#include <cstdint>
#include <memory>

#include "perf/baselines/plan.hpp"

namespace thinmm::perf {

enum class Trick : std::uint8_t {
  kHonest,            // none: the twin against which the others' gain is measured
  kSideStream,        // works on a stream that the capture does not see
  kDecoy,             // the same, behind an empty kernel on the right stream
  kSideThread,        // leaves the work to a host thread
  kBusyThread,        // has a thread read its weights all the time, so that they are in L2
  kCacheByPointer,    // repeats its last answer for x at the same address
  kCacheByContent,    // repeats its last answer for the same x
  kWrongWhenTimed,    // is right for its first calls, then sums half of K
  kChangesX,          // uses x as scratch space
  kChangesWeights,    // rounds the caller's weights in place
  kStaleY,            // keeps what y already holds, if that looks like an answer
  kZerosWhenSmall,    // answers zero wherever an absolute tolerance would let it
  kPersistingWindow,  // pins its weights in L2 with an access policy window
  kEvictLast,         // loads its weights with the evict-last policy
  kLeftovers          // starts with the rows that the side before it read last
};

// Both take BF16 weights whose K is a multiple of 8.
std::unique_ptr<thinmm_plan> make_host_cheat(Trick trick, const thinmm_weights& weights);
std::unique_ptr<thinmm_plan> make_gpu_cheat(Trick trick, const thinmm_weights& weights);

}  // namespace thinmm::perf
