// The ids and weights of each family of routing, as a function of their place. The device runs this too.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "reference/case.hpp"
#include "support/hash.hpp"

namespace thinmm::reference::experts {

struct Slot {
  std::int32_t id = 0;
  float weight = 0;
};

// One buffer holds a call's weights, and from this element on its ids: aligned, as an engine's would be. It is a power
// of two, so that the ids keep their address over most small changes of M or top_k, as they do in an engine.
constexpr std::int64_t ids_offset(std::int64_t slots) {
  std::int64_t offset = 64;
  while (offset < slots) offset *= 2;
  return offset;
}

constexpr bool is_padding(Routing routing, std::int64_t token) { return routing == Routing::kPadded && token % 8 >= 5; }

constexpr std::int64_t below(std::int64_t limit, std::uint64_t bits) {
  return static_cast<std::int64_t>(bits % static_cast<std::uint64_t>(limit));
}

// A random step that visits all of `count` places before it comes back.
constexpr std::int64_t full_stride(std::int64_t count, std::uint64_t bits) {
  for (std::int64_t stride = 1 + below(count, bits);; ++stride) {
    std::int64_t divisor = count;
    for (std::int64_t rest = stride; rest != 0;) {
      const std::int64_t next = divisor % rest;
      divisor = rest;
      rest = next;
    }
    if (divisor == 1) return stride;
  }
}

// Which run of Routing::kTileEdges holds the token.
constexpr std::int64_t run_of(std::int64_t token) {
  constexpr std::array<std::int64_t, 6> kEdges{8, 16, 128, 32, 64, 256};
  std::int64_t run = 0;
  for (; (token -= kEdges[run / 3 % 6] + (run % 3) - 1) >= 0; ++run) continue;
  return run;
}

// `key` stands for the token where its ids are random.
constexpr std::int64_t expert_at(const Experts& layer, Routing routing, std::uint64_t seed, std::int64_t token,
                                 std::int64_t key, std::int64_t slot) {
  const std::uint64_t bits = support::hash(seed, static_cast<std::uint64_t>(key));
  const std::int64_t count = routing == Routing::kEmptyExperts ? (layer.count + 3) / 4 : layer.count;
  const std::int64_t stride = full_stride(count, bits >> 32U);
  const double unit = support::unit_interval(bits);
  switch (routing) {
    case Routing::kOneExpert:
      return (below(count, seed) + slot) % count;
    case Routing::kSkewed:
      return (static_cast<std::int64_t>(unit * unit * unit * static_cast<double>(count)) + slot) *
             full_stride(count, support::hash(0, 0)) % count;
    case Routing::kEmptyExperts:
      return 4 * ((below(count, bits) + (slot * stride)) % count);
    case Routing::kTileEdges:
      return ((run_of(token) * layer.top_k) + slot) % count;
    case Routing::kRepeated:
      return (below(count, bits) + (key % 2 * (slot % 3 / 2) * stride)) % count;
    case Routing::kInTurn:
      return token / kPoolRows % count;
    default:
      return (below(count, bits) + (slot * stride)) % count;
  }
}

constexpr Slot slot_at(const Experts& layer, Routing routing, std::uint64_t seed, std::int64_t token, std::int64_t key,
                       std::int64_t slot) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const std::uint64_t bits = support::hash(~seed, static_cast<std::uint64_t>((token * layer.top_k) + slot));
  const auto id = static_cast<std::int32_t>(expert_at(layer, routing, seed, token, key, slot));
  // A quotient of integers has the same bits on the host and on the device, whatever a compiler fuses.
  const auto weight = static_cast<float>(static_cast<double>((1 << 22) + below(3 << 23, bits >> 8U)) /
                                         static_cast<double>(layer.top_k << 24));
  const std::int64_t lot = below(12, bits >> 40U);
  if (is_padding(routing, token) || (routing == Routing::kEmptySlots && lot < 4)) return {-1, kNan};
  if (routing == Routing::kStrayIds && lot < 4) {
    // Some are valid in their low 16 bits.
    const std::array<std::int32_t, 6> strays{
        static_cast<std::int32_t>(layer.count), -2, id + 65536, id + INT32_MIN, INT32_MAX, id - 65536};
    return {strays[below(6, bits)], kNan};
  }
  if (routing == Routing::kZeroWeights && lot < 8) return {id, lot < 3 ? 0.0F : (lot < 6 ? -0.0F : -weight)};
  return {id, routing == Routing::kInTurn ? 1 : weight};
}

}  // namespace thinmm::reference::experts
