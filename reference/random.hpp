// The standard's distributions differ between libraries, and a saved case must mean the same data everywhere.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <utility>

namespace thinmm::reference {

// SplitMix64, started from any number of keys.
class Random {
 public:
  Random(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) state_ = next() ^ key;
  }

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
  }

  // Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
  }

  bool one_in(std::uint64_t count) { return next() % count == 0; }
  float sign() { return one_in(2) ? 1.0F : -1.0F; }

  void shuffle(auto& items) {
    for (auto left = items.size(); left > 1; --left) std::swap(items[left - 1], items[next() % left]);
  }

  // Marsaglia's polar method, which gives two at a time.
  float normal() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const Point point = in_disc();
    const float factor = std::sqrt(-2 * std::log(point.square) / point.square);
    spare_ = point.v * factor;
    return point.u * factor;
  }

  // Student's t with five degrees of freedom, scaled to variance 1, by Bailey's polar method.
  float student() {
    const Point point = in_disc();
    return point.u * std::sqrt(3 * (std::pow(point.square, -0.4F) - 1) / point.square);
  }

 private:
  struct Point {
    float u, v, square;
  };

  Point in_disc() {
    for (;;) {
      const std::uint64_t bits = next();
      const float u = static_cast<float>(static_cast<std::int32_t>(bits)) * 0x1p-31F;
      const float v = static_cast<float>(static_cast<std::int32_t>(bits >> 32U)) * 0x1p-31F;
      const float square = (u * u) + (v * v);
      if (square > 0 && square < 1) return {u, v, square};
    }
  }

  std::uint64_t state_ = 0;
  float spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace thinmm::reference
