// The Hopper kernels' arguments.
#pragma once

#include <cstdint>

#include "format/layout.hpp"
#include "plan/problem.hpp"

namespace thinmm::sm90 {

// How a call is cut into CTAs and stages. Rows are counted in tiles of 8.
struct Tiling {
  std::uint32_t first_tile = 0;
  std::uint32_t cta_tiles = 0;
  // A CTA that would hang over the matrix's end starts here instead, so that no load needs a bound check.
  std::uint32_t last_start = 0;
  std::uint32_t row_tiles = 0;  // of the whole matrix
  std::uint32_t steps = 0;      // stages in all of K
  std::uint32_t cta_tokens = 0;
};

// How the wide kernel deals out its jobs, each of which is one CTA's rows for one CTA's tokens.
struct JobGrid {
  std::uint32_t token_jobs = 0;
  std::uint32_t row_jobs = 0;
  std::uint32_t end_tile = 0;      // of the call's rows
  std::uint32_t band = 0;          // token jobs that go down the rows together
  std::uint32_t band_inverse = 0;  // 2^31 / band, rounded up
  std::uint32_t alone = 0;         // jobs that one CTA does alone; a cluster shares each of the rest
  std::uint32_t split = 1;         // the CTAs of a cluster
  std::uint32_t runs = 1;          // in which a CTA with two sets of sums does a job alone, one for each rank
  // Of a shared job: the most that any of its ranks has.
  std::uint32_t shared_stages = 0;
  std::uint32_t owned_strips = 0;
};

constexpr std::uint32_t kTicksPerNs = 16;

// A CTA asks for its i-th stage no sooner than i * period - lead after its start. In ticks.
struct Schedule {
  std::uint32_t period = 0;
  std::uint32_t lead = 0;
};

enum class Warm : std::uint8_t { kNone, kFirstStages, kAhead };

// Of a call whose two launches run side by side; see overlap.cuh.
enum class Part : std::uint8_t { kAlone, kHead, kTail };

// When and how the kernel asks for its data; none of it changes a result. See Route.
struct Hints {
  Schedule schedule;
  bool evict = false;
  Warm warm = Warm::kNone;
  Part part = Part::kAlone;
};

struct Output {
  char* y = nullptr;
  std::int64_t pitch = 0;  // bytes
  const char* bias = nullptr;
  std::int32_t columns = 0;
  std::int32_t skip = 0;  // columns that lie before the call's first, counted from tile 0
  bool f32 = false;       // y and bias
  bool pairs = false;     // neighbouring rows are one column's hi and lo
  bool by_tiles = false;  // each tile's part of a token is 16 aligned bytes of y

  [[nodiscard]] constexpr int element_bytes() const { return static_cast<int>(y_bytes(f32)); }
};

// What a kernel may take for granted about its Output. The last two run alone, by tiles, with no bias. A kernel's
// code is as cold as its weights, so one without the rare paths starts and ends sooner. Its bits are the same.
enum class Ending : std::uint8_t { kAny, kBf16, kHiLo };
constexpr int kEndings = 3;

// Ordered by first use: each further 64 bytes cost a miss in the constant cache, which is cold at every launch.
struct Params {
  const format::Tile* tiles = nullptr;
  const format::Records* records = nullptr;
  const std::uint32_t* scales = nullptr;
  Tiling tiling;
  const char* x = nullptr;
  std::int64_t x_pitch = 0;  // bytes
  std::uint32_t m = 0;
  std::uint32_t k = 0;
  std::uint32_t first_row = 0;  // of the plain terms
  Hints hints;
  const format::Records* spill = nullptr;
  Output out;
};

}  // namespace thinmm::sm90
