// Multiplies on the CPU route through the C++ wrapper, and prints what it gets.

#include <array>
#include <cstdint>
#include <iostream>
#include <thinmm/thinmm.hpp>
#include <utility>

int main() try {
  const std::array<float, 4> w{1, 2, 3, 4};
  const std::array<std::uint16_t, 2> x{0x3F80, 0x4120};  // 1 and 10 in BF16
  std::array<float, 2> y{};

  thinmm::Plan first(thinmm::make_weights(w.data(), 2, 2, THINMM_F32, THINMM_HOST | THINMM_COMPACT));
  thinmm::Plan plan = std::move(first);
  plan.project(plan.make_call(x.data(), 1, y.data(), nullptr));
  std::cout << y[0] << ' ' << y[1] << '\n';

  std::array<float, 4> other{5, 6, 7, 8};
  plan.update(other.data(), 2);
  other = {};
  plan.unpack(other.data(), 2);
  std::cout << other[3] << ' ' << plan.facts().original_bytes << '\n';

  plan.project(plan.make_call(x.data(), -1, y.data(), nullptr));
} catch (const thinmm::Error& error) {
  std::cout << "status " << error.status() << '\n';
}
