// When a launch waits for the stream's previous kernel, and when it lets the next one start. Most wait before they
// read x. A route's tail that runs beside its head does not:
//
//   previous ======|
//   head       ....|=================|          a head lets its tail start once it has waited,
//   tail              ============...|          so the tail need wait only before it ends,
//   next                       ......|======    and whatever waits for the tail has waited for both
#pragma once

#include "sm90/parts/params.hpp"
#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90 {

// An assumption beyond PTX, which promises the previous kernel's writes only to a grid that waits: once the head's wait
// has returned they are visible to the whole card, and a tail, which starts later, has no older copy in a cache. A wait
// of its own would hold it until the head had ended. ATailBesideItsHeadKeepsTheStreamsOrder tests this.
THINMM_DEVICE void wait_for_inputs(const Params& p) {
  if (p.hints.part != Part::kTail) wait_for_previous_kernel();
}

// After wait_for_inputs().
THINMM_DEVICE void let_tail_start(const Params& p) {
  if (p.hints.part == Part::kHead) let_next_kernel_start();
}

// An H200 ends kernels in their order even without this, but PTX does not promise it. Only the last CTAs wait, so that
// the others make room.
THINMM_DEVICE void wait_for_head(const Params& p) {
  if (p.hints.part == Part::kTail && blockIdx.x + 1 == gridDim.x && blockIdx.z + 1 == gridDim.z) {
    wait_for_previous_kernel();
  }
}

}  // namespace thinmm::sm90
