// Remembers a plan's outputs, to hold later ones for the same rows of x and W against them.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "harness/server/run/staged_call.hpp"

namespace thinmm::harness {

class SameBits {
 public:
  // Throws CaseFailure.
  void compare_and_remember(const reference::Weights& weights, const reference::Problem& problem,
                            const Harvest& harvest);

 private:
  struct Seen {
    double value = 0;    // with the scale undone
    std::int32_t m = 0;  // 0 if not seen yet
    std::int32_t row = 0;
  };

  // The pool, its row, which bias there is, as much of the scale as cannot be undone, and the routing.
  using Key = std::tuple<reference::XFamily, std::uint64_t, std::int64_t, bool, bool, bool, int, reference::Routing>;

  std::map<Key, std::vector<Seen>> seen_;
};

}  // namespace thinmm::harness
