#include <gtest/gtest.h>

#include "sm90/parts/hopper_kind.hpp"
#include "sm90/parts/wgmma_layout.hpp"

namespace thinmm::sm90 {
namespace {

Card hopper() {
  return {.hopper = true,
          .sms = 132,
          .shared_bytes = kSharedBytes,
          .dram_bytes_per_ns = 4800,
          .cluster_sms = cluster_sms_of(132)};
}

Operands both_copies(std::int64_t n, std::int64_t k) { return {.n = n, .k = k, .packed = true, .aligned_plain = true}; }

Geometry geometry_of(const Route& route, const Operands& operands, const Problem& problem) {
  const std::optional<Geometry> geometry = lay_out(route, {hopper(), operands, problem});
  EXPECT_TRUE(geometry);
  return geometry.value_or(Geometry{});
}

std::vector<Route> compiled_kernels() {
  std::vector<Route> routes;
  for (const Kind* kind : kinds().first(4)) std::ranges::copy(kind->compiled(), std::back_inserter(routes));
  return routes;
}

TEST(Configs, FitAnSmAndAreListedOnce) {
  const std::vector<Route> routes = compiled_kernels();
  for (const Route& route : routes) {
    SCOPED_TRACE(&route - routes.data());
    EXPECT_EQ(std::ranges::count(routes, route.config, &Route::config), 1);
    EXPECT_LE(HopperKind::of(route).descriptor().shared_bytes(route.config), kSharedBytes);
    if (route.kernel() == kPacked || route.kernel() == kPlain) {
      EXPECT_GE(WgmmaLayout(route.config).w_slots.count, 2);
    }
  }
}

TEST(Configs, ABuildForSomeRoutesHasJustTheirKernels) {
  std::vector<Config> built;
  for (const Route& route : compiled_kernels()) {
    const auto* const only = "plain:width=128:pace=85 packed:width=32:along=2:split=3 wide:width=160:split=3:tail=8";
    if (HopperKind::of(route).descriptor().compiled.is_built(route.config, only)) built.push_back(route.config);
  }
  EXPECT_EQ(built, (std::vector<Config>{{kPacked, 32, 1, 1, 2, 3}, {kPlain, 128}, {kWide, 160}}));
}

TEST(Schedule, SpreadsTheWeightsOverTheTimeThatDramNeeds) {
  const auto schedule_at = [](std::int64_t n) {
    const Route route{.config = {Kernel::kPacked, 32, 1, 1, 3, 2}, .pace = 50, .lead = 100};
    return geometry_of(route, both_copies(n, 8192), {32, 0, n}).hints.schedule;
  };
  // 32 stages a CTA bring 4096 x 8192 weights of 12.125 bits, at 2400 bytes a nanosecond.
  EXPECT_NEAR(32.0 * schedule_at(4096).period / kTicksPerNs, 21190, 5);
  EXPECT_EQ(schedule_at(4096).lead, 100 * kTicksPerNs);
  EXPECT_EQ(schedule_at(8192).period, 0U) << "more CTAs than SMs";
  Card part = hopper();
  part.is_part = true;
  const Route paced{.config = {kWide, 32}, .pace = 50};
  EXPECT_EQ(lay_out(paced, {part, both_copies(64, 8192), {32, 0, 64}}).value().hints.schedule.period, 0U);
}

void expect_to_cover(const Route& route, const Geometry& geometry, const Problem& problem) {
  const Tiling& t = geometry.tiling;
  const std::int64_t first = route.kernel() == Kernel::kPlain ? problem.first_row : std::int64_t{t.first_tile} * 8;
  EXPECT_LE(first, problem.first_row);
  EXPECT_GE(first + std::int64_t{geometry.jobs.row_jobs} * t.cta_tiles * 8, problem.first_row + problem.rows);
  EXPECT_GE(geometry.jobs.token_jobs * t.cta_tokens, problem.m);
  EXPECT_LT((geometry.jobs.token_jobs - 1) * t.cta_tokens, problem.m);
  EXPECT_LE(t.cta_tokens, route.config.tokens());
  const bool is_moved_back = route.kernel() == Kernel::kStream || route.kernel() == Kernel::kPacked;
  EXPECT_TRUE(!is_moved_back || t.last_start + t.cta_tiles == t.row_tiles);
}

TEST(Geometry, JobsCoverTheCallAndStayInsideTheMatrix) {
  const Operands operands = both_copies(1003, 1500);
  for (const Problem problem : {Problem{1, 0, 1003}, {31, 997, 6}, {200, 13, 700}}) {
    for (const Route& route : compiled_kernels())
      expect_to_cover(route, geometry_of(route, operands, problem), problem);
  }
}

TEST(WideJobs, OnlyALastRoundThatHasAClusterForEachJobIsShared) {
  const auto dealt = [](std::int64_t n, std::int64_t k, int split) {
    const Geometry g = geometry_of({.config = {Kernel::kWide, 256, 1, 2, 1, split}}, both_copies(n, k), {512, 0, n});
    return std::tuple(g.grid[0], g.jobs.alone, g.jobs.split);
  };
  EXPECT_EQ(dealt(4096, 4096, 2), std::tuple(128U, 0U, 2U)) << "64 jobs";
  EXPECT_EQ(dealt(28672, 4096, 2), std::tuple(132U, 396U, 2U)) << "448 jobs";
  EXPECT_EQ(dealt(4096, 4096, 3), std::tuple(64U, 64U, 1U)) << "too few clusters";
  EXPECT_EQ(dealt(4096, 128, 2), std::tuple(64U, 64U, 1U)) << "too few stages";
  EXPECT_EQ(dealt(14336, 4096, 1), std::tuple(112U, 224U, 1U)) << "two even rounds";
}

TEST(WideJobs, TheBandsInverseDividesEveryIndexExactly) {
  for (const std::int64_t m : {17, 48, 100, 496, 8192}) {
    const JobGrid jobs =
        geometry_of({.config = {Kernel::kWide, 16}}, both_copies(kMaxKernelExtent, 128), {m, 0, kMaxKernelExtent}).jobs;
    const std::uint64_t count = std::uint64_t{2} * jobs.token_jobs * jobs.row_jobs;  // as with FP32 weights
    for (std::uint64_t index = count - 100; index < count; ++index) {
      ASSERT_EQ(index * jobs.band_inverse >> 31, index / jobs.band) << "M = " << m;
    }
  }
}

}  // namespace
}  // namespace thinmm::sm90
