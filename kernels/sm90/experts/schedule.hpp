// Which kernels serve a call on a layer of experts, how its work is cut, and where its scratch data lie. This depends
// on the sizes alone: neither the routing nor the card can change a sum's order.
#pragma once

#include <array>

#include "format/experts.hpp"
#include "plan/config.hpp"

namespace thinmm::sm90::experts {

// A CTA of the grouped kernel.
struct GroupedCta {
  std::uint32_t tokens;  // an expert's are cut into token tiles of at most so many
  std::uint32_t warpgroups;
  bool gathers_x;  // itself, and not in a launch before it

  // Of 8 rows: half of gate and half of up, or all of down.
  [[nodiscard]] constexpr std::uint32_t job_tiles() const { return warpgroups * kWgmmaRows / format::kTileRows; }
  // The step between the widths of wgmma that are compiled.
  [[nodiscard]] constexpr std::uint32_t token_unit() const { return tokens > 128 ? 32 : 16; }
};

// The first keeps DRAM busy. The second keeps the tensor cores busy.
constexpr GroupedCta kGroupedCtas[] = {{128, 4, true}, {192, 3, false}};

// In the direct route, so many tokens read an expert once. A call takes the first that holds it, or else the last.
constexpr std::array<std::uint32_t, 3> kDirectWidths{1, 4, 8};
constexpr std::uint32_t kMostDirectTopK = 16;
constexpr std::uint32_t kMostSplit = 4;
constexpr std::int64_t kMostSlots = 1 << 17;  // in one launch

// What each of an expert's token tiles says about that expert.
struct alignas(16) Share {
  std::uint32_t expert;
  std::uint32_t first_token_tile;
  std::uint32_t first_position;  // among the slots, once they are sorted by expert
  std::uint32_t tokens;
};

struct Counters {
  std::uint32_t next_claim;
  std::uint32_t token_tiles;
};

// A token tile's jobs of one product. A CTA claims `run` of them at once, on neighbouring rows.
struct Phase {
  std::uint32_t jobs = 0;  // across the matrix's rows
  std::uint32_t run = 1;
  std::uint32_t split = 1;  // parts of K

  [[nodiscard]] constexpr std::uint32_t runs() const { return ceil_div(jobs, run); }
  [[nodiscard]] constexpr std::uint32_t claims() const { return runs() * split; }
};

// In bytes from the workspace's start. Params says what they are.
struct ScratchLayout {
  std::size_t h = 0;
  std::size_t sorted_x = 0;
  std::size_t parts = 0;
  std::size_t counters = 0;
  std::size_t finished = 0;
  std::size_t shares = 0;
  std::size_t token_at = 0;
  std::size_t position_of = 0;
  std::size_t bytes = 0;
};

struct Schedule {
  bool is_direct = false;
  std::size_t width = 0;           // among kDirectWidths
  std::size_t cta = 0;             // among kGroupedCtas
  std::int64_t launch_tokens = 0;  // a longer call is cut into launches of so many
  std::size_t most_token_tiles = 0;
  Phase gate_up;
  Phase down;
  ScratchLayout scratch;

  static Schedule of(const format::PackedExperts& layer, std::int64_t m, std::int64_t top_k, bool batch_invariant);
  [[nodiscard]] const char* name() const;
};

}  // namespace thinmm::sm90::experts
