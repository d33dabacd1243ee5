// What a timed output is held to, in place of a result that a kernel could find in memory. For a vector r of random
// signs, the square of the error in y r is on average the squared error of that row of y (Freivalds' check).
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "reference/matrix.hpp"
#include "support/hash.hpp"

namespace thinmm::reference {

inline constexpr std::size_t kSignVectors = 4;
using Signs = std::array<double, kSignVectors>;

// Of each r, at one column of y.
constexpr Signs signs_at(std::uint64_t sign_seed, std::int64_t column) {
  const std::uint64_t bits = support::hash(sign_seed, static_cast<std::uint64_t>(column));
  const auto sign = [bits](unsigned vector) { return ((bits >> vector) & 1U) != 0 ? 1.0 : -1.0; };
  return {sign(0), sign(1), sign(2), sign(3)};
}

// Of a timed x. Close to normal, as the sum of five uniform numbers. The scale changes with the seed, which costs no
// kernel any time but shows up one that treats small inputs as zero.
constexpr std::uint16_t x_element(std::uint64_t x_seed, std::int64_t index) {
  const float scale = ((x_seed & 1U) != 0 ? 0x1p-34F : 1) * ((x_seed & 2U) != 0 ? 0x1p10F : 1);
  std::uint64_t bits = support::hash(x_seed, static_cast<std::uint64_t>(index));
  std::uint32_t sum = 0;
  for (int term = 0; term < 5; ++term, bits >>= 12U) sum += bits & 0xFFFU;
  return to_bf16((static_cast<float>(sum) - 10237.5F) * (scale / 2643.96F));
}

struct alignas(16) SignedSums {
  std::array<float, kSignVectors> sums;
};

// An operation makes it, and reads it on the device to find what y r should be.
struct Sketch {
  std::vector<SignedSums> entries;
  double gain =
      0;  // the squared norm of a row of y over that of what it is linear in (x, or a token's weights), on average
};

}  // namespace thinmm::reference
