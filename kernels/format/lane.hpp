// One lane's 32 weights of a tile: the unit that both packers share. A GPU thread takes one; the host loops.
#pragma once

#include <cstdint>

#include "format/code.hpp"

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

// The slots and the spill list must be zero beforehand.
THINMM_HOST_DEVICE void store_lane(const Matrix& matrix, const Packed& packed, std::int64_t tile, int lane,
                                   const LaneCodes& codes, EscapePlace place) {
  for (int plane = 0; plane < kPlanes; ++plane) packed.tiles[tile].planes[plane][lane] = codes.planes[plane];
  const int in_slots = place.total - spilled_escapes(place.total);
  std::uint32_t* slots = packed.slots[tile].word;
  auto* spill = reinterpret_cast<std::uint32_t*>(packed.spill + place.spill_group);
  if (lane == 0 && in_slots < place.total) slots[kSlots - 1] = make_link(place.spill_group);
  if (codes.escaped == 0) return;
  const Corner corner = corner_of(tile, packed.row_tiles);
  for (int index = 0, at = place.before; index < kLaneWeights; ++index) {
    if ((codes.escaped >> index & 1) == 0) continue;
    const int column = column_of(lane, index);
    const std::uint32_t bits = matrix.term(corner.row + row_of(lane), corner.column + column);
    (at < in_slots ? slots[at] : spill[at - in_slots]) = make_escape(bits, row_of(lane), column);
    ++at;
  }
}

// Calls emit(column, bits) for each weight of a lane; an escaped one comes as zero.
template <class Emit>
THINMM_HOST_DEVICE void decode_lane(const Tile& tile, int lane, int base, Emit emit) {
  for (int quad = 0; quad < kLaneWeights / 4; ++quad) {
    const std::uint32_t lower = tile.planes[quad / 4][lane].word[quad % 4];
    const std::uint32_t nibbles = tile.planes[2][lane].word[quad / 2];
    const std::uint32_t upper = (quad % 2 == 0 ? nibbles : rotate_left(nibbles, 4)) & kUpperBits;
    for (int byte = 0; byte < 4; ++byte) {
      const std::uint32_t code = (upper >> byte * 8 & 0xff) << 8 | (lower >> byte * 8 & 0xff);
      emit(column_of(lane, quad * 4 + byte), decode(code, base));
    }
  }
}

using TileValues = std::uint16_t[kTileRows][kTileColumns];

THINMM_HOST_DEVICE void decode_lane_into(const Packed& packed, std::int64_t tile, int lane, TileValues& values) {
  const int base = base_of(packed.scales[corner_of(tile, packed.row_tiles).row + row_of(lane)]);
  std::uint16_t* row = values[row_of(lane)];
  decode_lane(packed.tiles[tile], lane, base, [row](int column, std::uint16_t bits) { row[column] = bits; });
}

// After every lane is decoded.
THINMM_HOST_DEVICE void patch_escapes(const Packed& packed, std::int64_t tile, TileValues& values) {
  for_each_escape(packed.slots[tile], packed.spill,
                  [&values](std::uint32_t slot) { values[escape_row(slot)][escape_column(slot)] = escape_bits(slot); });
}

}  // namespace thinmm::format
