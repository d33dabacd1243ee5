// How a Hopper route lays a problem out: the grid, the tiles and shared memory.
#pragma once

#include <array>
#include <optional>

#include "dispatch/problem.hpp"
#include "dispatch/route.hpp"
#include "sm90/params.hpp"

namespace thinmm::dispatch {

struct Geometry {
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  std::uint32_t shared_bytes = 0;
  std::uint32_t call_tiles = 0;  // of 8 rows
  sm90::Tiling tiling;
  sm90::OutputTile out;
  sm90::Hints hints;

  [[nodiscard]] std::int64_t ctas() const {
    return std::int64_t{tiling.row_ctas} * tiling.token_ctas.value * tiling.split;
  }
  [[nodiscard]] std::uint32_t threads() const { return block[0] * block[1] * block[2]; }
};

// Whether the plan has the copy of W that the route reads, on a card that can run it.
bool can_read(const Route& route, const Card& card, const Operands& operands);

int columns_per_stage(Kernel kernel);

// Empty where the route does not fit the problem or an SM.
std::optional<Geometry> lay_out(const Route& route, const Card& card, const Operands& operands, const Problem& problem);

}  // namespace thinmm::dispatch
