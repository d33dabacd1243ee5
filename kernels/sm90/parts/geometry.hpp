// How a Hopper route lays a problem out: the jobs, the grid and the schedule of loads.
#pragma once

#include <array>
#include <optional>

#include "plan/kind.hpp"
#include "sm90/parts/params.hpp"

namespace thinmm::sm90 {

struct Geometry {
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  std::uint32_t shared_bytes = 0;  // that a CTA uses
  bool reads_plain = false;
  std::uint32_t call_tiles = 0;  // of 8 rows
  std::uint32_t tile_bytes = 0;  // of W in one stage
  JobGrid jobs;
  Tiling tiling;
  Hints hints;

  [[nodiscard]] std::int64_t ctas() const { return std::int64_t{grid[0]} * grid[1] * grid[2]; }
};

// Of the launch that takes the rows before the route's tail. Empty where it does not fit the problem or the card.
std::optional<Geometry> lay_out(const Route& route, const Setting& setting);

// For the kernels that have a cluster for each job.
bool launch_every_job(const Route& route, const Card& card, Geometry& geometry);

// The tail that leaves the launch at most this many jobs, of whole runs of rows. 0 where that is all or none of them.
int tail_after(std::uint32_t jobs, const Geometry& whole, const Operands& operands, const Problem& problem);

// Spreads the call's weights over this many stages of a CTA.
Schedule schedule_of(const Route& route, const Card& card, const Geometry& geometry, double stages);

}  // namespace thinmm::sm90
