// What stays the same through one run of the perf stage.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "perf/sampling/sampler.hpp"

namespace thinmm::perf {

// The order of WorkerOptions::candidates. Stock is there even if it is not the baseline.
enum Side : std::uint8_t { kCandidate, kBaseline, kStock };

// For whatever is done to both sides. In fixed orders, an A/A run comes out about 0.4% off.
constexpr std::array<Side, 2> sides_in_turn(std::int64_t turn) {
  return turn % 2 == 0 ? std::array{kCandidate, kBaseline} : std::array{kBaseline, kCandidate};
}

// What is emptied before a cold sample.
struct Flush {
  std::size_t bytes = 0;  // that are read to empty L2; 0 for four times its size, and at least 256 MiB
  bool code = true;       // the instruction caches too
};

struct Setup {
  Mode mode = Mode::kCold;
  bool tuned = false;                 // the baseline is libthinmm, held to its fastest cuBLASLt route
  bool heavy_tails = false;           // Student-t(5) weights in place of normal ones
  std::uint32_t candidate_flags = 0;  // thinmm_flags for its plans
  std::uint32_t baseline_flags = 0;
  Flush flush;
  std::uint64_t seed = 0;
};

}  // namespace thinmm::perf
