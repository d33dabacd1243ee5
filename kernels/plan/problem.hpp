// With the card, all that a route may depend on. No timing is among it, so ranks that replicate a matrix get the same
// bits.
#pragma once

#include <cstdint>

#include "format/bf16.hpp"

namespace thinmm {

// A plan's weights, as far as routes care.
struct Operands {
  std::int64_t n = 0;
  std::int64_t k = 0;
  format::Type type = format::Type::kBf16;
  bool packed = false;
  bool aligned_plain = false;  // plain terms that a tensor map or cuBLASLt can take
  bool whole = false;          // the original matrix, which the general kernel reads
  bool batch_invariant = false;

  [[nodiscard]] int terms() const { return format::terms_of(type); }
};

constexpr std::int64_t y_bytes(bool f32_output) { return f32_output ? 4 : 2; }

struct Problem {
  std::int64_t m = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;

  // The rows before a tail of this many, and the tail. A problem that has no more rows than that is all head.
  [[nodiscard]] Problem head(std::int64_t tail_rows) const {
    return {m, first_row, tail_rows < rows ? rows - tail_rows : rows};
  }
  [[nodiscard]] Problem tail(std::int64_t tail_rows) const {
    const std::int64_t head_rows = head(tail_rows).rows;
    return {m, first_row + head_rows, rows - head_rows};
  }
};

// The Hopper kernels index in 32 bits, and their grid has at most 65,535 runs of rows.
constexpr std::int64_t kMaxKernelExtent = std::int64_t{1} << 21;
// A longer call is launched in parts, to stay within the grid's limits.
constexpr std::int64_t kMaxLaunchTokens = std::int64_t{1} << 13;

}  // namespace thinmm
