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

struct Problem {
  std::int64_t m = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
};

// The Hopper kernels index in 32 bits, and their grid has at most 65,535 runs of rows.
constexpr std::int64_t kMaxKernelExtent = std::int64_t{1} << 21;
// A longer call is launched in parts, to stay within the grid's limits.
constexpr std::int64_t kMaxLaunchTokens = std::int64_t{1} << 13;

}  // namespace thinmm
