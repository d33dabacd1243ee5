// A route: a kernel and everything that decides how it runs. Its name spells that out, so a name alone restores it.
#pragma once

#include <string>
#include <string_view>

#include "dispatch/configs.hpp"

namespace thinmm::dispatch {

// cuBLASLt's algorithm attributes. They keep their meaning between library versions, which an index would not.
struct LibraryAlgorithm {
  int id = -1;   // -1: the heuristic's choice for the call's size
  int swap = 0;  // 1 makes x the left operand
  int tile = 0;
  int stages = 0;
  int splitk = 1;
  int swizzle = 0;
  int option = 0;
  int inner = 0;
  int cluster = 0;

  auto operator<=>(const LibraryAlgorithm&) const = default;
};

struct Route {
  Config config;

  // The shape of a CTA. `along` and `split` fix the order of summation.
  int across = 1;  // warps (stream) or warpgroups that share a stage
  int along = 1;   // such groups in a CTA, which share out K
  int split = 1;   // CTAs in a cluster, which do too
  int rows = 0;    // packed: rows of W in a CTA; 0 for all that its warpgroups hold
  int depth = 0;   // stages in a ring; 0 for the default
  int order = 0;   // wgmma: row CTAs launched before the next tile of tokens; 0 for all

  // Hints to the memory system.
  int evict = 0;    // 1 marks bulk copies of the weights evict-first in L2
  int ahead = 0;    // wgmma: stages of weights prefetched into L2 ahead of the ring
  int warm = 0;     // 1 prefetches x into L2 at the start, 2 touches y, 3 does both
  int early = 0;    // stream: stages of weights prefetched while the previous kernel still runs
  int overlap = 1;  // 0 waits for the previous kernel to end; 1 may start before; 2 also lets the next start at once

  LibraryAlgorithm algorithm;

  [[nodiscard]] Kernel kernel() const { return config.kernel; }
  [[nodiscard]] bool is_hopper_kernel() const { return kernel() != Kernel::kLibrary && kernel() != Kernel::kGeneral; }
};

// Such as "stream:width=8:tiles=3:along=8". Fields at their default are left out.
std::string name_of(const Route& route);

// Throws an Error that says what is wrong with the name.
Route parse_route(std::string_view name);

// The route's place in kConfigs; kConfigs.size() if it is not compiled.
std::size_t config_index(const Config& config);

}  // namespace thinmm::dispatch
