// The records of weights that have no code. A tile has four: up to four escapes, or three and a link to four more
// records in the spill list, which are of the same form. An unused record is 0.
//
//            31      16   15   14  13    9   6       5       4      1     0
//   escape:  |  bits  |    0 | halves |  | lane |  column % 2 | column / 8 | row % 2
//   link:    | group  |    1 |  1   1 |  |      the group's lower 13 bits
//
// The position is in the order in which the wgmma kernels use it: which of the tile's 16 lanes has the weight, which
// half of a register, and which register. `halves` says in which halves of the tile's columns this or a later escape
// may lie.
#pragma once

#include <cstdint>

#include "format/layout.hpp"

namespace thinmm::format {

constexpr std::uint32_t kRegisterBits = 0x1f;
constexpr std::uint32_t kOddColumnFlag = 0x20;
constexpr std::uint32_t kLaneBits = 0x3c0;
constexpr std::uint32_t kFirstHalfFlag = 0x2000;
constexpr std::uint32_t kBothHalves = 3 * kFirstHalfFlag;
constexpr std::uint32_t kLinkFlag = 0x8000;

constexpr std::int64_t kMaxSpillGroups = std::int64_t{kFirstHalfFlag} << 16;  // what a link can address

THINMM_HOST_DEVICE std::uint32_t make_escape(std::uint32_t bits, std::uint32_t row, std::uint32_t column) {
  return bits << 16 | row / 2 << 8 | column / 2 % 4 << 6 | column % 2 << 5 | column / 8 << 1 | row % 2;
}
THINMM_HOST_DEVICE std::uint32_t escape_bits(std::uint32_t record) { return record >> 16; }
THINMM_HOST_DEVICE std::uint32_t escape_row(std::uint32_t record) { return (record >> 7 & 6) | (record & 1); }
// Its column is 8 * chunk + place.
THINMM_HOST_DEVICE std::uint32_t escape_chunk(std::uint32_t record) { return record >> 1 & 15; }
THINMM_HOST_DEVICE std::uint32_t escape_place(std::uint32_t record) { return record >> 5 & 7; }
THINMM_HOST_DEVICE std::uint32_t escape_column(std::uint32_t record) {
  return escape_chunk(record) * 8 + escape_place(record);
}

THINMM_HOST_DEVICE std::uint32_t make_link(std::uint32_t group) {
  return group / kFirstHalfFlag << 16 | kLinkFlag | kBothHalves | group % kFirstHalfFlag;
}
THINMM_HOST_DEVICE bool is_link(std::uint32_t record) { return (record & kLinkFlag) != 0; }
THINMM_HOST_DEVICE std::uint32_t link_group(std::uint32_t record) {
  return (record >> 16) * kFirstHalfFlag + record % kFirstHalfFlag;
}

// Once a tile's own records are written. Those in the spill list claim both halves.
THINMM_HOST_DEVICE void mark_halves(Records& records) {
  std::uint32_t halves = 0;
  for (int i = kRecords - 1; i >= 0; --i) {
    std::uint32_t& record = records.word[i];
    if (record == 0) continue;
    halves |= is_link(record) ? kBothHalves : kFirstHalfFlag << escape_chunk(record) / 8;
    record |= halves;
  }
}

THINMM_HOST_DEVICE int spilled_escapes(int escapes) { return escapes > kRecords ? escapes - (kRecords - 1) : 0; }
THINMM_HOST_DEVICE int spill_groups(int escapes) { return escapes > kRecords ? (escapes - 2) / (kRecords - 1) : 0; }

// Calls visit(record) for each escape of a tile, in the order stored. As one loop, it is not unrolled in a kernel.
template <class Visit>
THINMM_HOST_DEVICE void for_each_escape(const Records& records, const Records* spill, Visit visit) {
  const Records* group = &records;
  for (int i = 0; i < kRecords && group->word[i] != 0;) {
    const std::uint32_t record = group->word[i++];
    if (is_link(record)) {
      group = spill + link_group(record);
      i = 0;
    } else {
      visit(record);
    }
  }
}

}  // namespace thinmm::format
