#include "sm90/launcher.hpp"

#include <algorithm>
#include <ranges>

#include "cuda/general.hpp"
#include "cuda/runtime.hpp"
#include "sm90/entries.hpp"
#include "sm90/kind.hpp"
#include "sm90/pair_order.hpp"
#include "sm90/tensor_map.hpp"
#include "sm90/wgmma_layout.hpp"
#include "sm90/wide_layout.hpp"

namespace thinmm::sm90 {
namespace {

const Entries& entries() {
  static const Entries merged = [] {
    Entries all = stream_entries();
    for (const Entries& more : {packed_entries(), plain_entries(), wide_entries()}) {
      std::ranges::transform(all, more, all.begin(), [](auto a, auto b) { return a.front() != nullptr ? a : b; });
    }
    return all;
  }();
  return merged;
}

cudaLaunchAttribute cluster_of(unsigned ctas) {
  return {.id = cudaLaunchAttributeClusterDimension, .val = {.clusterDim = {ctas, 1, 1}}};
}

// A small share of a card under MPS may have no room for a large cluster.
bool can_launch_cluster(const Card& card, int split) {
  cudaLaunchAttribute cluster = cluster_of(split);
  const cudaLaunchConfig_t config{
      dim3(split * card.sms), dim3(kWarp), static_cast<std::size_t>(card.shared_bytes), nullptr, &cluster, 1};
  int clusters = 0;
  gpu::check(cudaOccupancyMaxActiveClusters(&clusters, entries().front().front(), &config), "counting clusters");
  return clusters > 0;
}

std::int64_t realigned_pitch(std::int64_t k) { return round_up<std::int64_t>(k, kSwizzleColumns); }

Output output_of(const Launcher& launcher, const Route& route, const thinmm_call& call) {
  constexpr std::int64_t kTilePartBytes = 16;
  const bool pairs = launcher.operands.type == format::Type::kF32;
  const std::int64_t bytes = launcher.f32_output ? 4 : 2;
  const std::int64_t skip = kind_of(route.kernel()).reads == WeightCopy::kPlain ? 0 : call.first_row;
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

Params params_of(const Launcher& launcher, const Route& route, const Geometry& geometry, const thinmm_call& call) {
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
          .out = output_of(launcher, route, call)};
}

const void* entry_for(const Config& config, const Params& params) {
  const Output& out = params.out;
  const bool is_usual = out.by_tiles && out.bias == nullptr && params.hints.part == Part::kAlone;
  const Ending usual = out.pairs ? Ending::kHiLo : Ending::kBf16;
  const Ending ending = is_usual && is_compiled_for(config, usual) ? usual : Ending::kAny;
  return entries().at(config_index(config)).at(static_cast<std::size_t>(ending));
}

// Where the launch has them, in the order of the kernel's parameters.
struct Arguments {
  Params params;
  JobGrid jobs;
  std::array<CUtensorMap, 3> maps{};
  PairOrder pairs{};
};

// As 16-bit values, whatever y's type.
format::Matrix y_matrix(const Output& out, std::int64_t m) {
  const std::int64_t halves = std::int64_t{out.columns} * (out.f32 ? 2 : 1);
  return {out.y, m, halves, m > 1 ? out.pitch / 2 : halves};
}

std::array<void*, 5> bind(Arguments& arguments, const Launcher& launcher, const Route& route, const thinmm_call& call) {
  auto& [params, jobs, maps, pairs] = arguments;
  const format::Matrix x{call.x, call.m, launcher.operands.k, call.ldx};
  const std::uint32_t tokens = params.tiling.cta_tokens;
  switch (route.kernel()) {
    case Kernel::kPlain:
      maps[1] = tensor_map(launcher.weights.plain(), route.config.width);
      if (is_paired(route.config)) pairs = order_pairs(jobs);
      [[fallthrough]];
    case Kernel::kPacked:
      maps[0] = tensor_map(x, tokens);
      return {&params, maps.data(), &maps[1], &pairs};
    case Kernel::kWide:
      maps[0] = tensor_map(x, x_box_tokens(route.config.width, tokens));
      maps[1] = tensor_map(x, x_box_tokens(route.config.width, params.m - (jobs.token_jobs - 1) * tokens));
      params.out.by_tiles = params.out.by_tiles && is_mappable(y_matrix(params.out, call.m));
      if (params.out.by_tiles) maps[2] = tensor_map(y_matrix(params.out, call.m), kStripTokens);
      return {&jobs, &params, maps.data(), &maps[1], &maps[2]};
    case Kernel::kStream:
    case Kernel::kLibrary:
    case Kernel::kGeneral:
      break;
  }
  return {&params};
}

struct Launch {
  const Route& route;
  Problem problem;
  Geometry geometry;
};

struct Launches {
  Launch head;
  std::optional<Launch> tail;
};

std::optional<Launches> plan_launches(const Launcher& launcher, const Route& route, const std::optional<Tail>& tail,
                                      const Problem& problem) {
  std::optional<Geometry> head = lay_out(route, launcher.card, launcher.operands, problem);
  if (!head) return std::nullopt;
  const Problem rest = problem.tail(route.tail);
  if (rest.rows == 0) return Launches{{route, problem, *head}};
  if (!tail) return std::nullopt;
  std::optional<Geometry> second = lay_out(tail->route, launcher.card, launcher.operands, rest);
  if (!second) return std::nullopt;
  if (tail->is_beside) {
    head->hints.part = Part::kHead;
    second->hints.part = Part::kTail;
  }
  return Launches{{route, problem.head(route.tail), *head}, Launch{tail->route, rest, *second}};
}

thinmm_call rows_of(thinmm_call call, const Problem& problem, bool f32_output) {
  const std::int64_t skipped_bytes = (problem.first_row - call.first_row) * (f32_output ? 4 : 2);
  call.y = static_cast<char*>(call.y) + skipped_bytes;
  if (call.bias != nullptr) call.bias = static_cast<const char*>(call.bias) + skipped_bytes;
  call.first_row = problem.first_row;
  call.rows = problem.rows;
  return call;
}

void launch(const Launcher& launcher, const Launch& planned, const thinmm_call& whole_call, cudaStream_t stream) {
  const auto& [route, problem, geometry] = planned;
  const thinmm_call call = rows_of(whole_call, problem, launcher.f32_output);
  Arguments arguments{params_of(launcher, route, geometry, call), geometry.jobs};
  std::array attributes{cudaLaunchAttribute{.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                            .val = {.programmaticStreamSerializationAllowed = route.overlap != 0}},
                        cluster_of(geometry.jobs.split)};
  const cudaLaunchConfig_t config{{geometry.grid[0], geometry.grid[1], geometry.grid[2]},
                                  {geometry.block[0], geometry.block[1], geometry.block[2]},
                                  geometry.shared_bytes,
                                  stream,
                                  attributes.data(),
                                  geometry.jobs.split > 1 ? 2U : 1U};
  gpu::check(cudaLaunchKernelExC(&config, entry_for(route.config, arguments.params),
                                 bind(arguments, launcher, route, call).data()),
             "launching the projection");
}

}  // namespace

void load_kernels(Card& card) {
  for (const void* entry : entries() | std::views::join) {
    if (entry == nullptr) continue;
    gpu::check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, card.shared_bytes),
               "loading the Hopper kernels");
  }
  load_tensor_map_encoder();
  card.cluster_sms = cluster_sms_of(card.sms);
  for (int split = 2; split <= kMaxSplit; ++split) {
    if (!can_launch_cluster(card, split)) card.cluster_sms[split] = 0;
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
    part.y = static_cast<char*>(call.y) + token * call.ldy * (f32_output ? 4 : 2);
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
