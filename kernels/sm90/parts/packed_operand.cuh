// Packed weights as wgmma's A operand: from DRAM to a slot, and from there to a lane's registers.
//
// A slot holds the tiles of a CTA's rows for one stage, and then their records. Lane (g, t) takes rows 2g and 2g + 1 of
// its warp's 16 as the operand's g and g + 8. For each half of a stage it has 16 registers, [8 columns][row].
#pragma once

#include "format/records.hpp"
#include "sm90/parts/decode.cuh"
#include "sm90/parts/params.hpp"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

constexpr int kHalfRegisters = 16;
using HalfOperand = u32[kHalfRegisters];

// Lanes past the last of the job's tiles repeat it, and their sums are dropped.
struct LaneRows {
  u32 lane;
  u32 tile;
  u32 first_row = lane / 4 % 4 * 2;

  THINMM_DEVICE LaneRows(u32 warp, u32 in_warp, u32 tiles)
      : lane(in_warp), tile(min(warp * 2 + lane / 16, tiles - 1)) {}
  THINMM_DEVICE LaneRows(u32 in_warp, u32 own_tile) : lane(in_warp), tile(own_tile) {}
};

// A thread's pair of rows for tokens 2t and 2t + 1 of the i-th eight.
THINMM_DEVICE float4 packed_block(const float* sums, int i) {
  return {sums[4 * i], sums[4 * i + 2], sums[4 * i + 1], sums[4 * i + 3]};
}

THINMM_DEVICE const format::Records* spill_of(const Params& p) { return p.spill; }

// spill_of(source) gives the lane's spill list. Only copy_stage() and load_scales() need the source to be Params.
template <Config kConfig, class Source = Params>
class PackedOperand {
 public:
  static constexpr int kRecordsAt = kConfig.rows() / format::kTileRows * kTileBytes;

  // By one thread. `tile` counts from the matrix's first.
  static THINMM_DEVICE void copy_stage(const Params& p, u32 tile, u32 tiles, u32 slot, u32 barrier) {
    arrive_expecting(barrier, tiles * kPackedTileBytes);
    copy_bulk(slot, p.tiles + tile, tiles * kTileBytes, barrier, p.hints.evict);
    copy_bulk(slot + kRecordsAt, p.records + tile, tiles * kRecordsBytes, barrier, false);
  }

  THINMM_DEVICE explicit PackedOperand(const Source& p) : p_(p) {}

  // These three come before the first stage. The scales should come well before, as they are in DRAM.
  THINMM_DEVICE void load_scales(const LaneRows& rows, u32 first_tile) {
#pragma unroll
    for (u32 row = 0; row < 2; ++row) {
      scales_[row] = load_early(p_.scales + ((first_tile + rows.tile) * format::kTileRows + rows.first_row + row));
    }
  }

  // Or from shared memory, where they lie as the slot's rows do.
  THINMM_DEVICE void fetch_scales(const LaneRows& rows, u32 address) {
    const uint2 pair = shared<uint2>(address + (rows.tile * format::kTileRows + rows.first_row) * u32{sizeof(u32)});
    scales_[0] = pair.x;
    scales_[1] = pair.y;
  }

  THINMM_DEVICE void find_rows(const LaneRows& rows, u32 first_slot) {
#pragma unroll
    for (u32 row = 0; row < 2; ++row) {
      rows_at_[row] =
          kept(first_slot + rows.tile * kTileBytes + format::lane_of(rows.first_row + row, rows.lane % 4) * 16);
    }
    records_at_ = kept(first_slot + kRecordsAt + rows.tile * kRecordsBytes);
  }

  THINMM_DEVICE void find_escapes(u32 lane) { key_ = kept(format::make_escape(0, lane / 4 % 4 * 2, lane % 4 * 2)); }

  // From the slot at this offset.
  THINMM_DEVICE void fetch(u32 offset) {
    records_ = shared<uint4>(records_at_ + offset);
#pragma unroll
    for (int row = 0; row < 2; ++row) rows_[row].load(rows_at_[row] + offset);
  }

  // The same in two steps, for a kernel that is short of registers.
  THINMM_DEVICE void fetch_half(u32 offset, int half) {
    if (half == 0) records_ = shared<uint4>(records_at_ + offset);
#pragma unroll
    for (int row = 0; row < 2; ++row) rows_[row].load_half(rows_at_[row] + offset, half);
  }

  // The four registers of one wgmma, not yet scaled.
  THINMM_DEVICE void gather(int step, u32* codes) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint2 pairs = rows_[row].codes(step);
      codes[row] = pairs.x;
      codes[2 + row] = pairs.y;
    }
  }

  THINMM_DEVICE void scale(const HalfOperand& codes, HalfOperand& operand) const {
#pragma unroll
    for (int i = 0; i < kHalfRegisters; ++i) operand[i] = scaled(codes[i], scales_[i % 2]);
  }

  THINMM_DEVICE void decode(int half, HalfOperand& operand) const {
    HalfOperand codes;
#pragma unroll
    for (int step = 0; step < 4; ++step) gather(half * 4 + step, codes + step * 4);
    scale(codes, operand);
  }

  // Registers cannot be indexed, so an escape becomes a mask with one bit in the lane that owns it, and the mask
  // predicates an OR into each register. Beside wgmma other instructions run at less than half their rate, so most
  // calls end at the first test.
  THINMM_DEVICE void restore_escapes(int half, HalfOperand& operand) const {
    uint4 records = records_;
    const auto any_in_half = [&] { return __any_sync(kAllLanes, (records.x & format::kFirstHalfFlag << half) != 0); };
    if (!any_in_half()) return;
#pragma unroll 1
    for (;;) {
      const u32 record = records.x;
      const u32 mask = ((record ^ key_) & format::kLaneBits) == 0 ? 1U << (record & format::kRegisterBits) : 0;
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
        records = __ldg(reinterpret_cast<const uint4*>(spill_of(p_)) + format::link_group(records.x));
    }
  }

 private:
  const Source& p_;
  u32 key_ = 0;         // the bits that an escape has if it belongs to this lane
  u32 records_at_ = 0;  // these two are the lane's addresses in the first slot
  u32 rows_at_[2] = {};
  u32 scales_[2] = {};
  uint4 records_{};
  LaneWeights rows_[2];
};

}  // namespace thinmm::sm90
