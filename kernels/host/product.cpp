#include "host/product.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "format/host_packer.hpp"

// Sanitizer runtimes are not ready when the loader picks a clone.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
#define THINMM_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define THINMM_WIDEST_VECTORS
#endif

namespace thinmm::host {
namespace {

using format::kTileColumns;
using format::kTileRows;

// A panel's x is converted once for all of its tiles, and a tile is decoded once for all of its tokens.
constexpr std::int64_t kPanelTokens = 256;
constexpr std::int64_t kPanelTiles = 32;
constexpr std::int64_t kTokenGroup = 8;

using Column = float __attribute__((vector_size(kTileRows * sizeof(float))));
using TileColumns = float[kTileColumns][kTileRows];

struct Panel {
  std::int64_t first_token;
  std::int64_t tokens;
  std::int64_t first_tile;
  std::int64_t tiles;

  [[nodiscard]] std::int64_t padded_tokens() const { return round_up(tokens, kTokenGroup); }
};

// The first `count` columns of a tile.
void load_tile(const Terms& weights, std::int64_t row_tile, std::int64_t k_block, std::int64_t count,
               TileColumns& columns) {
  const auto transpose = [&](const auto& term) {
    for (std::int64_t column = 0; column < count; ++column) {
#pragma GCC unroll 8
      for (int row = 0; row < kTileRows; ++row) columns[column][row] = format::to_float(term(row, column));
    }
  };
  if (const format::Packed& packed = weights.packed; packed.tiles != nullptr) {
    format::TileValues values;
    format::decode_tile(packed, packed.index(row_tile, k_block), values);
    transpose([&](int row, std::int64_t column) { return values[row][column]; });
  } else {
    const format::Matrix plain = weights.plain;
    transpose([&](int row, std::int64_t column) {
      return plain.term(row_tile * kTileRows + row, k_block * kTileColumns + column);
    });
  }
}

void load_x(const thinmm_call& call, const Panel& panel, std::int64_t first_column, std::int64_t columns, float* x) {
  for (std::int64_t token = 0; token < panel.tokens; ++token) {
    const auto* row = static_cast<const std::uint16_t*>(call.x) + (panel.first_token + token) * call.ldx;
    std::transform(row + first_column, row + first_column + columns, x + token * kTileColumns, format::to_float);
  }
}

// sums[token][row] += x[token] . tile[row], for one group of tokens.
THINMM_WIDEST_VECTORS void accumulate(const float* x, const TileColumns& tile, std::int64_t columns, float* sums) {
  Column block_sums[kTokenGroup] = {};
  for (std::int64_t column = 0; column < columns; ++column) {
    Column weights;
    std::memcpy(&weights, tile[column], sizeof weights);
#pragma GCC unroll 8
    for (int token = 0; token < kTokenGroup; ++token) block_sums[token] += x[token * kTileColumns + column] * weights;
  }
  for (int token = 0; token < kTokenGroup; ++token) {
    for (int row = 0; row < kTileRows; ++row) sums[token * kTileRows + row] += block_sums[token][row];
  }
}

// The result is indexed [tile][token][row].
std::vector<float> multiply(const Terms& weights, const thinmm_call& call, const Panel& panel) {
  const std::int64_t k = weights.plain.k;
  std::vector<float> sums(panel.tiles * panel.padded_tokens() * kTileRows);
  std::vector<float> x(panel.padded_tokens() * kTileColumns);
  TileColumns tile;
  for (std::int64_t k_block = 0; k_block * kTileColumns < k; ++k_block) {
    const std::int64_t columns = std::min<std::int64_t>(kTileColumns, k - k_block * kTileColumns);
    load_x(call, panel, k_block * kTileColumns, columns, x.data());
    for (std::int64_t t = 0; t < panel.tiles; ++t) {
      load_tile(weights, panel.first_tile + t, k_block, columns, tile);
      for (std::int64_t token = 0; token < panel.tokens; token += kTokenGroup) {
        accumulate(&x[token * kTileColumns], tile, columns, &sums[(t * panel.padded_tokens() + token) * kTileRows]);
      }
    }
  }
  return sums;
}

void store_output(const thinmm_call& call, bool f32, std::int64_t token, std::int64_t column, float sum) {
  const std::int64_t at = token * call.ldy + column;
  if (f32) {
    if (call.bias != nullptr) sum += static_cast<const float*>(call.bias)[column];
    static_cast<float*>(call.y)[at] = sum;
  } else {
    if (call.bias != nullptr) sum += format::to_float(static_cast<const std::uint16_t*>(call.bias)[column]);
    static_cast<std::uint16_t*>(call.y)[at] = format::to_bf16(sum);
  }
}

void store(const thinmm_call& call, const Panel& panel, int terms, bool f32, const std::vector<float>& sums) {
  for (std::int64_t token = 0; token < panel.tokens; ++token) {
    for (std::int64_t row = 0; row < panel.tiles * kTileRows; row += terms) {
      const std::int64_t column = (panel.first_tile * kTileRows + row) / terms - call.first_row;
      if (column < 0 || column >= call.rows) continue;
      const float* sum = &sums[(row / kTileRows * panel.padded_tokens() + token) * kTileRows + row % kTileRows];
      store_output(call, f32, panel.first_token + token, column, terms == 2 ? sum[0] + sum[1] : sum[0]);
    }
  }
}

}  // namespace

void project(const Terms& weights, const thinmm_call& call, bool f32_output) {
  const int terms = weights.for_each_row;
  const auto end_tile = ceil_div<std::int64_t>((call.first_row + call.rows) * terms, kTileRows);
  for (std::int64_t token = 0; token < call.m; token += kPanelTokens) {
    for (std::int64_t tile = call.first_row * terms / kTileRows; tile < end_tile; tile += kPanelTiles) {
      const Panel panel{token, std::min(kPanelTokens, call.m - token), tile, std::min(kPanelTiles, end_tile - tile)};
      store(call, panel, terms, f32_output, multiply(weights, call, panel));
    }
  }
}

}  // namespace thinmm::host
