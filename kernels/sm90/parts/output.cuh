// Where results lie in y. Every kernel leaves a thread with the sums of two neighbouring rows, a "pair": two columns of
// y, or for FP32 weights the hi and lo of one. Tokens and pairs are counted from the CTA's first.
#pragma once

#include "sm90/parts/place.cuh"
#include "sm90/parts/shared_layout.hpp"

namespace thinmm::sm90 {

// The same values, with those that the ending fixes as constants. The compiler then drops the other paths.
template <Ending kEnding>
THINMM_DEVICE Params with_ending(Params p) {
  if constexpr (kEnding != Ending::kAny) {
    p.hints.part = Part::kAlone;
    p.out.bias = nullptr;
    p.out.by_tiles = true;
    p.out.pairs = p.out.f32 = kEnding == Ending::kHiLo;
  }
  return p;
}

// The columns of y that a CTA writes. One that was moved back leaves the rows that it repeats to their owner.
class Columns {
 public:
  THINMM_DEVICE Columns(const Params& p, const Place& place)
      : out_(p.out),
        first_(of_tile(place.first_tile)),
        begin_(max(of_tile(place.own_first_tile), 0)),
        end_(min(of_tile(place.first_tile + p.tiling.cta_tiles), p.out.columns)) {}

  [[nodiscard]] THINMM_DEVICE int of_pair(int pair) const { return first_ + (out_.pairs ? pair : pair * 2); }
  [[nodiscard]] THINMM_DEVICE bool has(int column) const { return column >= begin_ && column < end_; }

  // Whole or begun, from this pair's on.
  [[nodiscard]] THINMM_DEVICE int tiles_from(int pair) const {
    const int column = of_pair(pair);
    return column < begin_ ? 0 : (end_ - column + tile_columns() - 1) >> (out_.pairs ? 2 : 3);
  }

 private:
  [[nodiscard]] THINMM_DEVICE int tile_columns() const { return out_.pairs ? kTilePairs : format::kTileRows; }
  [[nodiscard]] THINMM_DEVICE int of_tile(u32 tile) const {
    return static_cast<int>(tile) * tile_columns() - out_.skip;
  }

  const Output& out_;
  int first_;
  int begin_;
  int end_;
};

// A thread's position in y, where Output::by_tiles holds. It is worked out while the first loads are in flight.
class Cursor {
 public:
  THINMM_DEVICE Cursor(const Params& p, const Place& place, int token, int pair, bool stores) : pitch_(p.out.pitch) {
    const Columns columns(p, place);
    const char* const y =
        p.out.y + (place.first_token + token) * pitch_ + columns.of_pair(pair) * p.out.element_bytes();
    const u64 address = reinterpret_cast<u64>(y);
    y_ = u64{kept(address >> 32)} << 32 | kept(address);
    tiles_ = columns.tiles_from(pair);
    tokens_ = static_cast<int>(kept(stores && tiles_ > 0 ? place.tokens - token : 0));
  }

  // A word, or a tile's four, some tokens and tiles further on.
  template <class Words>
  THINMM_DEVICE void store(int tokens, int tiles, Words words) const {
    store_if(tokens < tokens_ && (tiles == 0 || tiles < tiles_), y_ + tokens * pitch_ + tiles * 16, words);
  }

 private:
  u64 y_;
  std::int64_t pitch_;
  int tokens_;
  int tiles_;
};

}  // namespace thinmm::sm90
