// Spaces a CTA's loads at the rate that DRAM can serve them.
//
// SMs that ask as fast as they can get unequal shares, and the last one is still multiplying a microsecond after DRAM
// has gone idle. On a schedule, the queues stay short, stages arrive in order, and the SMs finish together.
#pragma once

#include "sm90/parts/params.hpp"
#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90 {

class Pace {
 public:
  THINMM_DEVICE Pace(const Schedule& schedule, u32 next_stage, u32 start = ticks())
      : schedule_(schedule), due_(due_after(start, next_stage)) {}

  static THINMM_DEVICE u32 ticks() { return nanoseconds() * kTicksPerNs; }

  // Until the next stage is due, or at once for an SM that is behind.
  THINMM_DEVICE void wait(u32 stages_to_next = 1) {
    while (due_ - ticks() < kLongestWait) {
    }
    due_ += stages_to_next * schedule_.period;
  }

  // After a wait for the previous kernel, which is no lag to be caught up.
  THINMM_DEVICE void resume(u32 stages_until_due) {
    const u32 due = due_after(ticks(), stages_until_due);
    if (static_cast<int>(due - due_) > 0) due_ = due;
  }

 private:
  // The clock wraps, so after a long preemption a time in the past can look like one in the future.
  static constexpr u32 kLongestWait = 8192 * kTicksPerNs;

  [[nodiscard]] THINMM_DEVICE u32 due_after(u32 start, u32 stages) const {
    return start + stages * schedule_.period - schedule_.lead - 1;
  }

  Schedule schedule_;
  u32 due_;
};

}  // namespace thinmm::sm90
