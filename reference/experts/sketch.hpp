// Experts are linear only in the weights of the routing. So timed tokens take their x from a few rows, and the sketch
// has y r of every expert for each of those. Their routing is new each time. The device runs these functions too.
#pragma once

#include "reference/experts/routing.hpp"
#include "reference/sketch.hpp"

namespace thinmm::reference::experts {

inline constexpr std::int64_t kSketchedRows = 64;

constexpr std::uint16_t sketched_x(std::int64_t row, std::int64_t column) {
  return x_element(4 * static_cast<std::uint64_t>(row), column);  // at scale 1
}

constexpr std::int64_t sketched_row_of(std::uint64_t x_seed, std::int64_t token) {
  return below(kSketchedRows, support::hash(x_seed ^ 0x5555555555555555U, static_cast<std::uint64_t>(token)));
}

constexpr Slot timed_slot(const Experts& layer, Routing routing, std::uint64_t x_seed, std::int64_t token,
                          std::int64_t slot) {
  return slot_at(layer, routing, x_seed, token, token, slot);
}

struct TimedShare {
  Signs sums{};
  double size = 0;  // the squared norm that it is likely to have, over the sketch's gain
};

// What one slot adds to y r.
constexpr TimedShare timed_share(const SignedSums* sketch, double gain, std::int64_t row, const Slot& slot) {
  const SignedSums entry = sketch[(slot.id * kSketchedRows) + row];
  TimedShare share;
  double squares = 0;
  for (std::size_t i = 0; i < kSignVectors; ++i) {
    share.sums[i] = double{slot.weight} * entry.sums[i];
    squares += double{entry.sums[i]} * entry.sums[i] / kSignVectors;
  }
  share.size = double{slot.weight} * slot.weight * (squares > gain ? squares / gain : 1);
  return share;
}

}  // namespace thinmm::reference::experts
