#include "sm90/launcher.hpp"

#include <algorithm>
#include <ranges>

#include "cuda/general.hpp"
#include "sm90/kernels.hpp"
#include "sm90/parts/hopper_kind.hpp"
#include "sm90/parts/launch.hpp"
#include "sm90/parts/tensor_map.hpp"

namespace thinmm::sm90 {
namespace {

// In the order of Kernel.
const auto& binaries() {
  static const std::array kAll{stream_binary(), packed_binary(), plain_binary(), wide_binary()};
  return kAll;
}

cudaLaunchAttribute cluster_of(unsigned ctas) {
  return {.id = cudaLaunchAttributeClusterDimension, .val = {.clusterDim = {ctas, 1, 1}}};
}

// A small share of a card under MPS may have no room for a large cluster.
bool can_launch_cluster(const Card& card, const void* entry, int split) {
  cudaLaunchAttribute cluster = cluster_of(split);
  const cudaLaunchConfig_t config{
      dim3(split * card.sms), dim3(kWarp), static_cast<std::size_t>(card.shared_bytes), nullptr, &cluster, 1};
  int clusters = 0;
  gpu::check(cudaOccupancyMaxActiveClusters(&clusters, entry, &config), "counting clusters");
  return clusters > 0;
}

std::int64_t realigned_pitch(std::int64_t k) { return round_up<std::int64_t>(k, kSwizzleColumns); }

Output output_of(const Launcher& launcher, const Geometry& geometry, const thinmm_call& call) {
  constexpr std::int64_t kTilePartBytes = 16;
  const bool pairs = launcher.operands.type == format::Type::kF32;
  const std::int64_t bytes = y_bytes(launcher.f32_output);
  const std::int64_t skip = geometry.reads_plain ? 0 : call.first_row;
  const auto address = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(call.y));
  const std::int64_t offsets = address | skip * bytes | call.rows * bytes | (call.m > 1 ? call.ldy * bytes : 0);
  return {.y = static_cast<char*>(call.y),
          .pitch = call.ldy * bytes,
          .bias = static_cast<const char*>(call.bias),
          .columns = static_cast<std::int32_t>(call.rows),
          .skip = static_cast<std::int32_t>(skip),
          .f32 = launcher.f32_output,
          .pairs = pairs,
          .by_tiles = launcher.f32_output == pairs && offsets % kTilePartBytes == 0};
}

Params params_of(const Launcher& launcher, const Geometry& geometry, const thinmm_call& call) {
  const format::Packed& packed = launcher.weights.packed();
  return {.tiles = packed.tiles,
          .records = packed.records,
          .scales = packed.scales,
          .tiling = geometry.tiling,
          .x = static_cast<const char*>(call.x),
          .x_pitch = call.ldx * 2,
          .m = static_cast<std::uint32_t>(call.m),
          .k = static_cast<std::uint32_t>(launcher.operands.k),
          .first_row = static_cast<std::uint32_t>(call.first_row * launcher.operands.terms()),
          .hints = geometry.hints,
          .spill = packed.spill,
          .out = output_of(launcher, geometry, call)};
}

const void* entry_for(const Binary& binary, const Route& route, const Params& params) {
  const auto& entries = binary.entries.at(HopperKind::of(route).index_of(route.config));
  const Output& out = params.out;
  const bool is_usual = out.by_tiles && out.bias == nullptr && params.hints.part == Part::kAlone;
  const void* const usual = entries.at(static_cast<std::size_t>(out.pairs ? Ending::kHiLo : Ending::kBf16));
  return is_usual && usual != nullptr ? usual : entries.front();
}

struct Planned {
  const Route& route;
  Problem problem;
  Geometry geometry;
};

struct Launches {
  Planned head;
  std::optional<Planned> tail;
};

std::optional<Launches> plan_launches(const Launcher& launcher, const Route& route, const std::optional<Tail>& tail,
                                      const Problem& problem) {
  std::optional<Geometry> head = lay_out(route, {launcher.card, launcher.operands, problem});
  if (!head) return std::nullopt;
  const Problem rest = problem.tail(route.tail);
  if (rest.rows == 0) return Launches{{route, problem, *head}};
  if (!tail) return std::nullopt;
  std::optional<Geometry> second = lay_out(tail->route, {launcher.card, launcher.operands, rest});
  if (!second) return std::nullopt;
  if (tail->is_beside) {
    head->hints.part = Part::kHead;
    second->hints.part = Part::kTail;
  }
  return Launches{{route, problem.head(route.tail), *head}, Planned{tail->route, rest, *second}};
}

thinmm_call rows_of(thinmm_call call, const Problem& problem, bool f32_output) {
  const std::int64_t skipped_bytes = (problem.first_row - call.first_row) * y_bytes(f32_output);
  call.y = static_cast<char*>(call.y) + skipped_bytes;
  if (call.bias != nullptr) call.bias = static_cast<const char*>(call.bias) + skipped_bytes;
  call.first_row = problem.first_row;
  call.rows = problem.rows;
  return call;
}

void launch(const Launcher& launcher, const Planned& planned, const thinmm_call& whole_call, cudaStream_t stream) {
  const auto& [route, problem, geometry] = planned;
  const thinmm_call call = rows_of(whole_call, problem, launcher.f32_output);
  const Card& card = launcher.card;
  // A launch that overlaps the previous one would otherwise pile its CTAs on the SMs that are free first.
  const std::uint32_t least_shared_bytes = geometry.ctas() <= card.sms ? card.shared_bytes / 2 + 1 : 0;
  std::array attributes{cudaLaunchAttribute{.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                            .val = {.programmaticStreamSerializationAllowed = route.overlap != 0}},
                        cluster_of(geometry.jobs.split)};
  const cudaLaunchConfig_t config{{geometry.grid[0], geometry.grid[1], geometry.grid[2]},
                                  {geometry.block[0], geometry.block[1], geometry.block[2]},
                                  std::max(geometry.shared_bytes, least_shared_bytes),
                                  stream,
                                  attributes.data(),
                                  geometry.jobs.split > 1 ? 2U : 1U};
  const Binary& binary = binaries().at(static_cast<std::size_t>(route.kernel()));
  const Params params = params_of(launcher, geometry, call);
  const format::Matrix x{call.x, call.m, launcher.operands.k, call.ldx};
  Launch ready{route.config, params, geometry.jobs, x, launcher.weights.plain(), entry_for(binary, route, params),
               config};
  binary.start(ready);
}

}  // namespace

void load_kernels(Card& card) {
  const void* any_entry = nullptr;
  for (const Binary& binary : binaries()) {
    for (const void* entry : binary.entries | std::views::join) {
      if (entry == nullptr) continue;
      gpu::allow_shared_memory(entry, card.shared_bytes);
      if (any_entry == nullptr) any_entry = entry;
    }
  }
  load_tensor_map_encoder();
  card.cluster_sms = cluster_sms_of(card.sms);
  for (int split = 2; split <= kMaxSplit; ++split) {
    if (!can_launch_cluster(card, any_entry, split)) card.cluster_sms[split] = 0;
  }
}

std::size_t workspace_bytes(std::int64_t k) { return 8 * realigned_pitch(k) * sizeof(std::uint16_t); }

bool Launcher::project(const Route& route, const std::optional<Tail>& tail, const thinmm_call& call,
                       cudaStream_t stream) const {
  const std::int64_t pitch = realigned_pitch(operands.k);
  const std::int64_t ldx = call.m == 1 ? pitch : call.ldx;  // a single row's pitch is never used
  const bool in_place = is_mappable({call.x, call.m, operands.k, ldx});
  const auto room = static_cast<std::int64_t>(call.workspace_bytes / sizeof(std::uint16_t) / pitch);
  const std::int64_t part_tokens = in_place ? kMaxLaunchTokens : std::min(room, kMaxLaunchTokens);
  for (std::int64_t token = 0; token < call.m; token += part_tokens) {
    thinmm_call part = call;
    part.m = std::min(part_tokens, call.m - token);
    part.x = static_cast<const std::uint16_t*>(call.x) + token * call.ldx;
    part.ldx = ldx;
    part.y = static_cast<char*>(call.y) + token * call.ldy * y_bytes(f32_output);
    // Whether a route fits does not depend on M, so only the first part can fail here.
    const std::optional<Launches> launches = plan_launches(*this, route, tail, {part.m, call.first_row, call.rows});
    if (!launches) return false;
    if (!in_place) {
      gpu::realign({part.x, part.m, operands.k, ldx}, static_cast<std::uint16_t*>(call.workspace), pitch, stream);
      part.x = call.workspace;
      part.ldx = pitch;
    }
    launch(*this, launches->head, part, stream);
    if (launches->tail) launch(*this, *launches->tail, part, stream);
  }
  return true;
}

}  // namespace thinmm::sm90
