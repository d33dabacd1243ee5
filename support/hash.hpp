// Random numbers that are a function of their position, on the host and on the device.
#pragma once

#include <cstdint>

namespace thinmm::support {

// Two rounds of the SplitMix64 finaliser, so that neighbouring seeds give unrelated streams.
constexpr std::uint64_t hash(std::uint64_t seed, std::uint64_t index) {
  const auto mix = [](std::uint64_t bits) {
    bits += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  };
  return mix(mix(seed) + index);
}

// Uniform, and never 0 or 1.
constexpr double unit_interval(std::uint64_t bits) { return (static_cast<double>(bits >> 12U) + 0.5) * 0x1p-52; }

}  // namespace thinmm::support
