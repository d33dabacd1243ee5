#include "dispatch/geometry.hpp"

#include <algorithm>
#include <bit>

namespace thinmm::dispatch {
namespace {

using std::uint32_t;

constexpr uint32_t kSwizzleBytes = 1024;
constexpr uint32_t kLineBytes = 128;
constexpr uint32_t kBarrierBytes = 8;
constexpr uint32_t kChunkBytes = 16;
constexpr uint32_t kMaxGridExtent = 65535;
// Of row CTAs. Times the tiles of tokens in a launch, they fit the grid.
constexpr uint32_t kMaxRuns = kMaxGridExtent / (kMaxLaunchTokens / 16);
constexpr int kMaxNamedBarriers = 15;

// Enough loads in flight to cover DRAM's latency. Much more only makes the SMs finish unevenly.
constexpr uint32_t kStreamBytesInFlight = 72 * 1024;

struct CtaShape {
  uint32_t tokens;  // at most
  uint32_t rows;    // of terms
  uint32_t threads;
};

CtaShape cta_shape(const Route& route) {
  const uint32_t width = route.config.width;
  const uint32_t across = route.across;
  const uint32_t groups = across * route.along;
  if (route.kernel() == Kernel::kStream)
    return {width, across * route.config.tiles * format::kTileRows, groups * kWarp};
  const uint32_t threads = groups * kWarpgroup + kProducerWarps * kWarp;
  if (route.kernel() == Kernel::kPlain) return {across * kWgmmaRows, width, threads};
  return {width, route.rows != 0 ? route.rows : across * kWgmmaRows, threads};
}

bool is_well_formed(const Route& route) {
  if (cta_shape(route).threads > static_cast<uint32_t>(max_threads(route.config))) return false;
  if (route.kernel() == Kernel::kStream) return route.across == 1 || route.along <= kMaxNamedBarriers;
  return route.rows % format::kTileRows == 0 && route.rows <= route.across * kWgmmaRows;
}

// The pitch at which a warp's fragments fall in different banks.
uint32_t plane_pitch(Kernel kernel, uint32_t columns) {
  const uint32_t remainder = kernel == Kernel::kPacked ? 4 : 8;
  return (columns + (remainder + 16 - columns % 16) % 16) * sizeof(float);
}

// Packed tiles start at multiples of 8 rows, and a CTA must lie inside the matrix. A tensor map has neither limit.
bool cut_rows(const Route& route, const Operands& operands, const Problem& problem, Geometry& g) {
  sm90::Tiling& t = g.tiling;
  const bool plain = route.kernel() == Kernel::kPlain;
  const auto first = static_cast<uint32_t>(plain ? 0 : problem.first_row * operands.terms());
  const auto matrix_tiles = ceil_div<uint32_t>(operands.n * operands.terms(), format::kTileRows);
  t.first_tile = first / format::kTileRows;
  g.call_tiles = ceil_div<uint32_t>(first + problem.rows * operands.terms(), format::kTileRows) - t.first_tile;
  t.cta_tiles = cta_shape(route).rows / format::kTileRows;
  if (route.kernel() == Kernel::kPacked) t.cta_tiles = std::min(t.cta_tiles, matrix_tiles);
  t.last_start = plain ? ~0U : matrix_tiles - t.cta_tiles;
  t.row_ctas = ceil_div(g.call_tiles, t.cta_tiles);
  return plain || t.cta_tiles <= matrix_tiles;
}

void cut_into_ctas(const Route& route, const Operands& operands, const Problem& problem, Geometry& g) {
  const CtaShape shape = cta_shape(route);
  const bool stream = route.kernel() == Kernel::kStream;
  const auto m = static_cast<uint32_t>(std::min(problem.m, kMaxLaunchTokens));
  sm90::Tiling& t = g.tiling;
  t.token_ctas = sm90::Divisor::of(ceil_div(m, shape.tokens));
  t.order = route.order == 0 || t.token_ctas.value == 1 ? t.row_ctas : std::min<uint32_t>(route.order, t.row_ctas);
  if (!stream) t.order = std::min(std::max(t.order, ceil_div(t.row_ctas, kMaxRuns)), kMaxGridExtent);
  t.across = route.across;
  t.along = route.along;
  t.split = route.split;
  t.steps = ceil_div<std::int64_t>(operands.k, columns_per_stage(route.kernel()));
  t.group_warps = sm90::Divisor::of(t.across * (stream ? 1 : kWarpgroup / kWarp));
  t.stride = t.split * t.along;
  t.stride_tiles = t.stride * ceil_div<uint32_t>(operands.n * operands.terms(), format::kTileRows);
  g.grid = {t.split, t.order, t.token_ctas.value * ceil_div(t.row_ctas, t.order)};
  g.block = stream ? std::array<uint32_t, 3>{kWarp, t.across, t.along} : std::array<uint32_t, 3>{shape.threads, 1, 1};

  sm90::OutputTile& out = g.out;
  const uint32_t columns = t.cta_tiles * format::kTileRows / operands.terms();
  // Even tiles: a tensor map's box that hangs far past the last token loads slowly.
  out.tokens = ceil_div(m, t.token_ctas.value);
  t.warp_tokens = round_up(ceil_div(out.tokens, t.across), 2U);
  const uint32_t tile_bytes =
      route.kernel() == Kernel::kPlain ? kSwizzleBytes : sizeof(format::Tile) + sizeof(format::Slots);
  t.w_load_bytes = t.cta_tiles * tile_bytes;
  t.x_load_bytes = out.tokens * columns_per_stage(route.kernel()) * 2;
  out.pairs = operands.f32 ? 1 : 0;
  out.pitch = plane_pitch(route.kernel(), columns);
  out.chunks = sm90::Divisor::of(columns / 4);
  out.token_stride = (shape.threads - (stream ? 0 : kProducerWarps * kWarp)) / out.chunks.value;
  out.share = sm90::Divisor::of(ceil_div(out.tokens, t.split));
  t.plane_bytes = out.pitch * (route.kernel() == Kernel::kPacked ? shape.tokens : out.tokens);
}

// The rings come first, and later hold the planes of sums; then the slots, the inbox and the barriers.
void allot_shared_memory(const Route& route, uint32_t depth, Geometry& g) {
  sm90::Tiling& t = g.tiling;
  const uint32_t tiles_bytes = t.cta_tiles * sizeof(format::Tile);
  const uint32_t slots_bytes = t.cta_tiles * sizeof(format::Slots);
  t.depth = depth;
  t.turns = round_up(depth, t.along);
  t.x_bytes = cta_shape(route).tokens * columns_per_stage(route.kernel()) * 2;
  if (route.kernel() == Kernel::kStream) {
    const uint32_t alignment = route.config.bulk != 0 ? kSwizzleBytes : kLineBytes;
    t.x_bytes = stream_x_bytes(route.config.width, route.config.bulk != 0);
    t.slots_at = t.x_bytes + tiles_bytes;
    t.stage_bytes = round_up(t.slots_at + slots_bytes + route.config.bulk * kBarrierBytes, alignment);
    t.plane_bytes = std::max(depth * t.stage_bytes, round_up(g.out.pitch * g.out.tokens, alignment));
    t.inbox_at = t.along * t.plane_bytes;
  } else {
    const bool packed = route.kernel() == Kernel::kPacked;
    t.stage_bytes = round_up(t.x_bytes + (packed ? tiles_bytes : t.cta_tiles * kSwizzleBytes), kSwizzleBytes);
    t.slots_at = std::max(depth * t.stage_bytes, t.along * t.plane_bytes);
    t.inbox_at = t.slots_at + (packed ? t.turns * slots_bytes : 0);
  }
  t.barriers_at = t.inbox_at + (t.split - 1) * g.out.share.value * g.out.chunks.value * kChunkBytes;
  g.shared_bytes = t.barriers_at + (1 + (route.kernel() == Kernel::kStream ? 0 : 2 * kMaxTurns)) * kBarrierBytes;
}

uint32_t least_depth(const Route& route) {
  if (route.kernel() == Kernel::kStream) return 1;
  // A plain consumer keeps one stage while it waits for its next.
  return route.along + (route.kernel() == Kernel::kPlain ? 1 : 0);
}

uint32_t most_depth(const Route& route) {
  if (route.kernel() == Kernel::kStream) return route.config.bulk == 0 ? kMaxAsyncDepth : kMaxTurns;
  return kMaxTurns / route.along * route.along;
}

// As deep as is useful, and where CTAs outnumber SMs, shallow enough for them to share an SM.
uint32_t default_depth(const Route& route, const Card& card, Geometry g) {
  const sm90::Tiling& t = g.tiling;
  const bool stream = route.kernel() == Kernel::kStream;
  const auto per_sm = static_cast<uint32_t>(std::min<std::int64_t>(ceil_div<std::int64_t>(g.ctas(), card.sms), 4));
  uint32_t depth = std::min(ceil_div(t.steps, t.split * (stream ? t.along : 1)), most_depth(route));
  if (stream) {
    const uint32_t bytes_per_depth = per_sm * t.along * t.cta_tiles * sizeof(format::Tile);
    depth = std::min(depth, std::max(2U, ceil_div(kStreamBytesInFlight, bytes_per_depth)));
  }
  const uint32_t budget = card.shared_bytes / (stream ? per_sm : 1) - (stream ? kSwizzleBytes : 0);
  for (; depth > least_depth(route); --depth) {
    allot_shared_memory(route, depth, g);
    if (g.shared_bytes <= budget) break;
  }
  return std::max(depth, least_depth(route));
}

sm90::Hints hints_of(const Route& route, const Operands& operands, const Geometry& g) {
  const uint32_t ctas = g.tiling.row_ctas * g.tiling.split;
  const uint32_t pieces = std::bit_floor(std::clamp(ctas / g.out.tokens, 1U, 16U));
  return {.evict = static_cast<uint32_t>(route.evict),
          .early = static_cast<uint32_t>(route.early),
          .ahead = static_cast<uint32_t>(route.ahead),
          .overlap = static_cast<uint32_t>(route.overlap),
          .warm = static_cast<uint32_t>(route.warm),
          .warm_shift = static_cast<uint32_t>(std::countr_zero(pieces)),
          .warm_bytes = round_up(ceil_div(static_cast<uint32_t>(operands.k) * 2, pieces), kLineBytes)};
}

}  // namespace

bool can_read(const Route& route, const Card& card, const Operands& operands) {
  if (route.kernel() == Kernel::kGeneral) return operands.whole;
  if (route.kernel() == Kernel::kLibrary) return operands.aligned_plain;
  if (!card.hopper || std::max(operands.n, operands.k) > kMaxKernelExtent) return false;
  return route.kernel() == Kernel::kPlain ? operands.aligned_plain : operands.packed;
}

int columns_per_stage(Kernel kernel) { return kernel == Kernel::kPlain ? kSwizzleColumns : format::kTileColumns; }

std::optional<Geometry> lay_out(const Route& route, const Card& card, const Operands& operands,
                                const Problem& problem) {
  if (!route.is_hopper_kernel() || !can_read(route, card, operands) || !is_well_formed(route)) return std::nullopt;
  Geometry g;
  if (!cut_rows(route, operands, problem, g)) return std::nullopt;
  cut_into_ctas(route, operands, problem, g);
  if (g.grid[1] > kMaxGridExtent || card.cluster_sms[route.split] == 0) return std::nullopt;
  // The producer's first load is unconditional.
  if (route.kernel() != Kernel::kStream && g.tiling.steps < g.tiling.split) return std::nullopt;
  const uint32_t depth = route.depth != 0 ? route.depth : default_depth(route, card, g);
  if (depth < least_depth(route) || depth > most_depth(route)) return std::nullopt;
  allot_shared_memory(route, depth, g);
  if (g.shared_bytes > static_cast<uint32_t>(card.shared_bytes)) return std::nullopt;
  g.hints = hints_of(route, operands, g);
  return g;
}

}  // namespace thinmm::dispatch
