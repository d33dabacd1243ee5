#include "format/host_packer.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace thinmm::format {
namespace {

int choose_base(const Matrix& matrix, std::int64_t row) {
  std::array<std::uint32_t, kExponents> counts{};
  for (std::int64_t column = 0; column < matrix.k; ++column) {
    const std::uint32_t bits = matrix.term(row, column);
    counts[exponent_of(bits)] += (bits & kMagnitude) != 0 ? 1 : 0;
  }
  return best_base(counts.data());
}

int count_escapes(const Matrix& matrix, const std::uint32_t* scales, Corner corner) {
  const std::int64_t columns = std::min<std::int64_t>(kTileColumns, matrix.k - corner.column);
  int escapes = 0;
  for (std::int64_t row = corner.row; row < corner.row + kTileRows; ++row) {
    const int base = base_of(scales[row]);
    for (std::int64_t column = 0; column < columns; ++column) {
      escapes += encode(matrix.term(row, corner.column + column), base) == kNoCode ? 1 : 0;
    }
  }
  return escapes;
}

// Nearly all codes are normal numbers, and two of those take their base in one addition.
std::uint32_t decode_pair(std::uint32_t codes, int base) {
  if ((codes & kInfinity) != 0 && (codes >> 16 & kInfinity) != 0) return codes + (base << kMantissaBits) * 0x10001U;
  return decode(codes & 0xffff, base) | std::uint32_t{decode(codes >> 16, base)} << 16;
}

}  // namespace

Census HostPacker::survey(const Matrix& matrix, std::uint32_t* scales, Census* /*tally*/) {
  const Layout layout = Layout::of(matrix.term_rows(), matrix.k);
  Census census;
  for (std::int64_t top = 0; top < layout.row_tiles * kTileRows; top += kTileRows) {
    for (std::int64_t row = top; row < top + kTileRows; ++row) scales[row] = scale_of(choose_base(matrix, row));
    for (std::int64_t column = 0; column < matrix.k; column += kTileColumns) {
      const int escapes = count_escapes(matrix, scales, {top, column});
      census.escapes += escapes;
      census.spilled += spilled_escapes(escapes);
      census.spill_groups += spill_groups(escapes);
    }
  }
  return census;
}

bool HostPacker::pack(const Matrix& matrix, const std::uint32_t* scales, const Packed& into, std::int64_t spill_groups,
                      Census* /*tally*/) {
  const Layout layout{into.row_tiles, into.k_blocks, spill_groups};
  std::fill_n(into.records, layout.tiles(), Records{});
  std::fill_n(into.spill, layout.spill_groups, Records{});
  std::memcpy(into.scales, scales, layout.scale_bytes());
  std::uint32_t next_group = 0;
  std::array<LaneCodes, kLanes> lanes;
  for (std::int64_t row_tile = 0; row_tile < layout.row_tiles; ++row_tile) {
    for (std::int64_t k_block = 0; k_block < layout.k_blocks; ++k_block) {
      EscapePlace place{.spill_group = next_group};
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = encode_lane(matrix, scales, {row_tile * kTileRows, k_block * kTileColumns}, lane);
        place.total += lanes[lane].escapes;
      }
      if (next_group + format::spill_groups(place.total) > layout.spill_groups) return false;
      for (int lane = 0; lane < kLanes; ++lane) {
        store_lane(matrix, into, into.index(row_tile, k_block), lane, lanes[lane], place);
        place.before += lanes[lane].escapes;
      }
      mark_halves(into.records[into.index(row_tile, k_block)]);
      next_group += format::spill_groups(place.total);
    }
  }
  return true;
}

void decode_tile(const Packed& packed, std::int64_t tile, TileValues& values) {
  const auto& planes = packed.tiles[tile].planes;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int base = base_of(packed.scales[corner_of(tile, packed.row_tiles).row + row_of(lane)]);
    const Words words[kPlanes] = {planes[0][lane], planes[1][lane], planes[2][lane]};
#pragma GCC unroll 16
    for (int pair = 0; pair < kLaneWeights / 2; ++pair) {
      const std::uint32_t bits = decode_pair(code_pair(words, pair), base);
      values[row_of(lane)][column_of(lane, 2 * pair)] = bits & 0xffff;
      values[row_of(lane)][column_of(lane, 2 * pair + 1)] = bits >> 16;
    }
  }
  patch_escapes(packed, tile, values);
}

void HostPacker::unpack(const Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out, std::int64_t ld) {
  TileValues values;
  for (std::int64_t tile = 0; tile < packed.row_tiles * packed.k_blocks; ++tile) {
    decode_tile(packed, tile, values);
    const Corner corner = corner_of(tile, packed.row_tiles);
    const std::int64_t columns = std::min<std::int64_t>(kTileColumns, k - corner.column);
    for (std::int64_t row = 0; row < std::min<std::int64_t>(kTileRows, rows - corner.row); ++row) {
      std::copy_n(values[row], columns, out + (corner.row + row) * ld + corner.column);
    }
  }
}

void HostPacker::split(const Matrix& matrix, std::uint16_t* out, std::int64_t ld) {
  for (std::int64_t row = 0; row < matrix.term_rows(); ++row) {
    for (std::int64_t column = 0; column < matrix.k; ++column) out[row * ld + column] = matrix.term(row, column);
  }
}

void HostPacker::copy(const RowCopy& rows) {
  for (std::size_t row = 0; row < rows.rows; ++row) {
    std::memmove(static_cast<char*>(rows.to) + row * rows.to_pitch,
                 static_cast<const char*>(rows.from) + row * rows.from_pitch, rows.row_bytes);
  }
}

}  // namespace thinmm::format
