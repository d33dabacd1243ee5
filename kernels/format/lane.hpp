// One lane's 32 weights of a tile: the unit that both packers share. A GPU thread takes one; the host loops.
#pragma once

#include <cstdint>

#include "format/code.hpp"
#include "format/records.hpp"

namespace thinmm::format {

// Where a tile starts in the matrix of terms.
struct Corner {
  std::int64_t row;
  std::int64_t column;
};

THINMM_HOST_DEVICE Corner corner_of(std::int64_t tile, std::int64_t row_tiles) {
  return {tile % row_tiles * kTileRows, tile / row_tiles * kTileColumns};
}

// A code's upper byte uses the bits 0x87. Rotated by four, those of four more codes fill the gaps in a word.
constexpr std::uint32_t kUpperBits = 0x87878787U;
THINMM_HOST_DEVICE std::uint32_t rotate_left(std::uint32_t word, int bits) {
  return word << bits | word >> (32 - bits);
}

struct LaneCodes {
  Words planes[kPlanes] = {};
  std::uint32_t escaped = 0;  // a bit for each weight without a code
  int escapes = 0;
};

THINMM_HOST_DEVICE LaneCodes encode_lane(const Matrix& matrix, const std::uint32_t* scales, Corner corner, int lane) {
  const std::int64_t row = corner.row + row_of(lane);
  const int base = base_of(scales[row]);
  LaneCodes codes;
  for (int quad = 0; quad < kLaneWeights / 4; ++quad) {
    std::uint32_t lower = 0;
    std::uint32_t upper = 0;
    for (int byte = 0; byte < 4; ++byte) {
      const int index = quad * 4 + byte;
      const std::uint32_t code = encode(matrix.term(row, corner.column + column_of(lane, index)), base);
      if (code == kNoCode) {
        codes.escaped |= 1U << index;
        ++codes.escapes;
      } else {
        lower |= (code & 0xff) << byte * 8;
        upper |= code >> 8 << byte * 8;
      }
    }
    codes.planes[quad / 4].word[quad % 4] = lower;
    codes.planes[2].word[quad / 2] |= quad % 2 == 0 ? upper : rotate_left(upper, 28);
  }
  return codes;
}

// Where a lane's escapes go. They are stored by lane and then by index, so the same weights give the same sums.
struct EscapePlace {
  int before = 0;  // escapes in the lanes before this one
  int total = 0;
  std::uint32_t spill_group = 0;
};

// The records and the spill list must be zero beforehand, and mark_halves() follows the last lane.
THINMM_HOST_DEVICE void store_lane(const Matrix& matrix, const Packed& packed, std::int64_t tile, int lane,
                                   const LaneCodes& codes, EscapePlace place) {
  for (int plane = 0; plane < kPlanes; ++plane) packed.tiles[tile].planes[plane][lane] = codes.planes[plane];
  // The tile's records are group 0, and all groups but the last end in a link.
  const int last_group = spill_groups(place.total);
  const auto records_of = [&](int group) {
    return (group == 0 ? packed.records[tile] : packed.spill[place.spill_group + group - 1]).word;
  };
  for (int group = lane; group < last_group; group += kLanes) {
    records_of(group)[kRecords - 1] = make_link(place.spill_group + group);
  }
  if (codes.escaped == 0) return;
  const Corner corner = corner_of(tile, packed.row_tiles);
  for (int index = 0, at = place.before; index < kLaneWeights; ++index) {
    if ((codes.escaped >> index & 1) == 0) continue;
    const int column = column_of(lane, index);
    const std::uint32_t bits = matrix.term(corner.row + row_of(lane), corner.column + column);
    const int group = at / (kRecords - 1) < last_group ? at / (kRecords - 1) : last_group;
    records_of(group)[at - group * (kRecords - 1)] =
        make_escape(bits, row_of(lane), column) | (group > 0 ? kBothHalves : 0);
    ++at;
  }
}

// The codes of a lane's weights 2 * pair and 2 * pair + 1, in the lower and the upper half of a word.
THINMM_HOST_DEVICE std::uint32_t code_pair(const Words (&planes)[kPlanes], int pair) {
  const int quad = pair / 2;
  const std::uint32_t nibbles = planes[2].word[quad / 2];
  const std::uint32_t lower = planes[quad / 4].word[quad % 4] >> pair % 2 * 16;
  const std::uint32_t upper = ((quad % 2 == 0 ? nibbles : rotate_left(nibbles, 4)) & kUpperBits) >> pair % 2 * 16;
  return (lower & 0xff) | (upper & 0xff) << 8 | (lower & 0xff00) << 8 | (upper & 0xff00) << 16;
}

using TileValues = std::uint16_t[kTileRows][kTileColumns];

// After every lane is decoded.
template <class Rows>
THINMM_HOST_DEVICE void patch_escapes(const Packed& packed, std::int64_t tile, Rows& values) {
  for_each_escape(packed.records[tile], packed.spill, [&values](std::uint32_t record) {
    values[escape_row(record)][escape_column(record)] = escape_bits(record);
  });
}

}  // namespace thinmm::format
