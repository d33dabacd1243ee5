// A route: a kernel and everything that decides how it runs.
#pragma once

#include <compare>

#include "plan/config.hpp"

namespace thinmm {

// cuBLASLt's algorithm attributes. They keep their meaning between its versions, which an index would not.
struct CublasLtAlgorithm {
  int id = -1;   // -1: the heuristic's choice for the call's size
  int swap = 0;  // 1 makes x the left operand
  int tile = 0;
  int stages = 0;
  int splitk = 1;
  int swizzle = 0;
  int option = 0;
  int inner = 0;
  int cluster = 0;

  auto operator<=>(const CublasLtAlgorithm&) const = default;
};

struct Route {
  Config config;

  int rows = 0;    // packed: rows of W in a CTA; 0 for all that its warpgroups hold
  int tail = 0;    // packed and wide: the call's last rows, which are left to a second launch
  int always = 0;  // wide: 1 gives every job to a cluster, and not only those of the last round

  // Hints to the memory system.
  int pace = 0;     // the percentage of DRAM's peak bandwidth at which loads are asked for; 0 for no limit
  int lead = 0;     // nanoseconds by which they run ahead of that
  int evict = 0;    // wgmma: 1 marks the weights evict-first in L2
  int warm = 0;     // wgmma: 1 prefetches the first stages of x into L2, 2 all of it, ahead of the ring
  int overlap = 1;  // 0 waits for the previous kernel to end; 1 may start before, as does 2

  CublasLtAlgorithm algorithm;

  [[nodiscard]] Kernel kernel() const { return config.kernel; }
  [[nodiscard]] bool is_hopper_kernel() const { return kernel() != Kernel::kCublasLt && kernel() != Kernel::kGeneral; }
};

constexpr Route kHeuristicRoute{.config = {Kernel::kCublasLt}};
constexpr Route kGeneralRoute{.config = {Kernel::kGeneral}};

// The second launch of a route with a tail.
struct Tail {
  Route route;
  bool is_beside = false;  // on SMs that the first leaves idle, and not after it
};

}  // namespace thinmm
