// Puts a tile's escaped weights back into a decoded wgmma operand.
//
// A lane holds two neighbouring rows of one tile, as 32 registers [8 columns][row]. Registers cannot be indexed, so an
// escape becomes a mask with one bit in the lane that owns it, and the mask predicates an OR into each register.
#pragma once

#include "format/records.hpp"
#include "sm90/decode.cuh"

namespace thinmm::sm90 {

// The bits that an escape has if it belongs to this lane.
THINMM_DEVICE u32 escape_key(u32 lane) { return format::make_escape(0, lane / 4 % 4 * 2, lane % 4 * 2); }

// Beside wgmma other instructions run at less than half their rate, so most calls end at the first test.
THINMM_DEVICE void restore_escapes(int half, uint4 records, u32 key, const format::Records* spill,
                                   u32 (&operand)[kHalfRegisters]) {
  const auto any_in_half = [&] { return __any_sync(kAllLanes, (records.x & format::kFirstHalfFlag << half) != 0); };
  if (!any_in_half()) return;
#pragma unroll 1
  for (;;) {
    const u32 record = records.x;
    const u32 mask = ((record ^ key) & format::kLaneBits) == 0 ? 1U << (record & format::kRegisterBits) : 0;
    const u32 value = (record & format::kOddColumnFlag) != 0 ? record & 0xffff0000U : format::escape_bits(record);
#pragma unroll
    for (int i = 0; i < kHalfRegisters; ++i) {
      // In PTX, because the compiler would make a select and an OR of it.
      asm("{.reg .pred p; .reg .b32 t; and.b32 t, %1, %2; setp.ne.u32 p, t, 0; @p or.b32 %0, %0, %3;}"
          : "+r"(operand[i])
          : "r"(mask), "r"(1U << (half * kHalfRegisters + i)), "r"(value));
    }
    records.x = records.y;
    if (!any_in_half()) return;
    records = {records.x, records.z, records.w, 0};
    if (format::is_link(records.x))
      records = __ldg(reinterpret_cast<const uint4*>(spill) + format::link_group(records.x));
  }
}

}  // namespace thinmm::sm90
