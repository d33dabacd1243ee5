#include "perf/stage/sha256.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <fstream>

namespace thinmm::perf {
namespace {

using Block = std::array<char, 64>;
using State = std::array<std::uint32_t, 8>;

// The standard's constants are the first 32 bits of the fractional parts of roots of the first primes.
template <std::size_t kCount>
std::array<std::uint32_t, kCount> root_fractions(double degree) {
  std::array<std::uint32_t, kCount> words{};
  std::size_t found = 0;
  for (int number = 2; found < kCount; ++number) {
    int divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    words[found++] = static_cast<std::uint32_t>(std::fmod(std::pow(number, 1 / degree), 1.0) * 0x1p32);
  }
  return words;
}

void absorb(State& state, const Block& block) {
  using std::rotr;
  static const auto kRoundConstants = root_fractions<64>(3);
  std::array<std::uint32_t, 64> w{};
  for (std::size_t i = 0; i < block.size(); ++i) w[i / 4] = (w[i / 4] << 8U) | static_cast<std::uint8_t>(block[i]);
  for (std::size_t i = 16; i < w.size(); ++i) {
    w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ (w[i - 15] >> 3U)) + w[i - 7] +
           (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ (w[i - 2] >> 10U));
  }
  State next = state;
  for (std::size_t i = 0; i < w.size(); ++i) {
    const auto [a, b, c, d, e, f, g, h] = next;
    const std::uint32_t t1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRoundConstants[i] + w[i];
    const std::uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    next = {t1 + t2, a, b, c, d + t1, e, f, g};
  }
  for (std::size_t i = 0; i < state.size(); ++i) state[i] += next[i];
}

}  // namespace

std::string sha256_of_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return {};
  State state = root_fractions<8>(2);
  Block block{};
  std::uint64_t bytes = 0;
  for (; file.read(block.data(), block.size()); bytes += block.size()) absorb(state, block);

  const auto rest = static_cast<std::size_t>(file.gcount());
  bytes += rest;
  std::fill(block.begin() + rest, block.end(), 0);
  block[rest] = '\x80';
  if (rest >= block.size() - sizeof bytes) {
    absorb(state, block);
    block = {};
  }
  for (std::size_t i = 0; i < sizeof bytes; ++i)
    block[block.size() - 1 - i] = static_cast<char>((bytes * 8) >> (8 * i));
  absorb(state, block);

  std::string text;
  for (const std::uint32_t word : state) text += fmt::format("{:08x}", word);
  return text;
}

}  // namespace thinmm::perf
