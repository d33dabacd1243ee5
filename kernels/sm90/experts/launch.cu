#include "sm90/experts/launch.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/launch.cuh"
#include "sm90/experts/combine.cuh"
#include "sm90/experts/direct.cuh"
#include "sm90/experts/grouped.cuh"
#include "sm90/experts/sort.cuh"
#include "sm90/experts/sort_x.cuh"

namespace thinmm::sm90::experts {
namespace {

template <std::size_t kIndex>
auto* grouped_kernel(thinmm_activation activation) {
  return std::array{grouped_products<kIndex, THINMM_SILU>, grouped_products<kIndex, THINMM_GELU>,
                    grouped_products<kIndex, THINMM_GELU_TANH>}
      .at(activation);
}

auto* combine_kernel(u32 top_k) {
  if (top_k <= 2) return combine_slots<2>;
  return top_k <= 4 ? combine_slots<4> : combine_slots<8>;
}

template <class Values>
void load_direct() {
  constexpr std::size_t kBytes = kMostDirectWarps * kWarpBytes<Values>;
  gpu::allow_shared_memory(reinterpret_cast<const void*>(direct_gate_up<Values>), kBytes);
  gpu::allow_shared_memory(reinterpret_cast<const void*>(direct_down<Values>), kBytes);
}

template <std::size_t kIndex>
void load_grouped(thinmm_activation activation) {
  constexpr GroupedCta kCta = kGroupedCtas[kIndex];
  if constexpr (!kCta.gathers_x) gpu::load_kernel(sort_x<kIndex>);
  gpu::allow_shared_memory(reinterpret_cast<const void*>(grouped_kernel<kIndex>(activation)),
                           GroupedLayout{kCta}.bytes());
}

// Each may start before the stream's previous kernel has ended.
template <class... Arguments>
void start(void (*kernel)(Arguments...), cudaLaunchConfig_t config, const Arguments&... arguments) {
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .val = {.programmaticStreamSerializationAllowed = 1}};
  config.attrs = &overlap;
  config.numAttrs = 1;
  gpu::check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching the experts");
}

struct WarpCounts {
  u32 least;
  u32 most;
  u32 in_several_waves;
};

// Warps share out a CTA's items. Together they should fill a whole card once: fewer keep too few loads in flight. Where
// that cannot be, short CTAs leave the least to the last wave.
template <class Values>
dim3 direct_block(dim3 grid, u32 items, WarpCounts counts) {
  constexpr u32 kSms = 132;  // on any card, or the bits would differ
  constexpr u32 kWarpsOfAnSm = 65536 / (Values::kRegisters * kWarp);
  const u32 filling = std::bit_floor(kWarpsOfAnSm / ceil_div(grid.x * grid.y * grid.z, kSms));
  const u32 warps = filling >= counts.least ? std::min(filling, counts.most) : counts.in_several_waves;
  return {kWarp, std::max(ceil_div(items, ceil_div(items, warps)), Values::kOwn)};
}

template <class Values>
void launch_direct(Params p, thinmm_activation activation, cudaStream_t stream) {
  const format::ExpertPart& gate = p.layer.part(ExpertMatrix::kGate);
  const format::ExpertPart& down = p.layer.part(ExpertMatrix::kDown);
  const u32 groups = ceil_div(p.slots, Values::kTokens * p.top_k);
  p.group_tokens = ceil_div(p.slots / p.top_k, groups);
  p.down_stages_inverse = ceil_div(u32{1} << 31, down.k_blocks);
  const dim3 h_grid(gate.row_tiles, p.group_tokens * p.top_k, groups);
  const dim3 y_grid(ceil_div(down.row_tiles, 2U), groups);
  // Finding a reading among eight tokens is worth it only for a warp with about four items.
  const u32 h_warps = Values::kOwn > 1 && gate.k_blocks <= 16 ? 4 : 8;
  const dim3 h_block = direct_block<Values>(h_grid, gate.k_blocks, {4, 16, h_warps});
  const dim3 y_block = direct_block<Values>(y_grid, h_grid.y * down.k_blocks, {16, kMostDirectWarps, 16});
  start(direct_gate_up<Values>, {h_grid, h_block, h_block.y * kWarpBytes<Values>, stream}, p, activation);
  start(direct_down<Values>, {y_grid, y_block, y_block.y * kWarpBytes<Values>, stream}, p);
}

template <std::size_t kIndex>
void launch_grouped(const Params& p, thinmm_activation activation, u32 token_tiles, u32 sms, cudaStream_t stream) {
  constexpr GroupedCta kCta = kGroupedCtas[kIndex];
  constexpr u32 kSlotsOfASorter = 2048;
  constexpr u32 kMostSorters = 16;
  const u32 sorters = std::min(std::bit_ceil(ceil_div(p.slots, kSlotsOfASorter)), kMostSorters);
  start(sort_slots, {sorters, kSortThreads, 0, stream}, p);
  if constexpr (!kCta.gathers_x) {
    start(sort_x<kIndex>, {{token_tiles, p.layer.part(ExpertMatrix::kGate).k_blocks}, kSortXThreads, 0, stream}, p);
  }
  start(grouped_kernel<kIndex>(activation), {sms, kGroupedThreads<kIndex>, GroupedLayout{kCta}.bytes(), stream}, p);
  const dim3 chunks(p.slots / p.top_k, ceil_div<u32>(p.layer.hidden, kCombineThreads * kChunkColumns));
  start(combine_kernel(p.top_k), {chunks, kCombineThreads, 0, stream}, p);
}

}  // namespace

void load_kernels(thinmm_activation activation) {
  load_direct<OneToken>();
  load_direct<FewTokens<kDirectWidths[1]>>();
  load_direct<FewTokens<kDirectWidths[2]>>();
  gpu::load_kernel(sort_slots);
  for (const u32 top_k : {2, 4, 8}) gpu::load_kernel(combine_kernel(top_k));
  load_grouped<0>(activation);
  load_grouped<1>(activation);
}

void launch(const format::PackedExperts& layer, thinmm_activation activation, const Schedule& schedule,
            const thinmm_experts_call& call, int sms, cudaStream_t stream) {
  constexpr std::int64_t kValueBytes = sizeof(std::uint16_t);
  char* const scratch = static_cast<char*>(call.workspace);
  const ScratchLayout& at = schedule.scratch;
  auto* const direct = std::array{launch_direct<OneToken>, launch_direct<FewTokens<kDirectWidths[1]>>,
                                  launch_direct<FewTokens<kDirectWidths[2]>>}
                           .at(schedule.width);
  auto* const grouped = std::array{launch_grouped<0>, launch_grouped<1>}.at(schedule.cta);
  for (std::int64_t token = 0; token < call.m; token += schedule.launch_tokens) {
    const Params p{.ids = reinterpret_cast<const u32*>(call.ids) + token * call.top_k,
                   .weights = call.weights + token * call.top_k,
                   .x = static_cast<const char*>(call.x) + token * call.ldx * kValueBytes,
                   .y = static_cast<char*>(call.y) + token * call.ldy * kValueBytes,
                   .x_pitch = static_cast<u32>(call.ldx * kValueBytes),
                   .y_pitch = static_cast<u32>(call.ldy * kValueBytes),
                   .top_k = static_cast<u32>(call.top_k),
                   .slots = static_cast<u32>(std::min(schedule.launch_tokens, call.m - token) * call.top_k),
                   .layer = layer,
                   .h = scratch + at.h,
                   .tile_tokens = kGroupedCtas[schedule.cta].tokens,
                   .gate_up = schedule.gate_up,
                   .down = schedule.down,
                   .sorted_x = scratch + at.sorted_x,
                   .parts = scratch + at.parts,
                   .counters = reinterpret_cast<Counters*>(scratch + at.counters),
                   .finished = reinterpret_cast<u32*>(scratch + at.finished),
                   .shares = reinterpret_cast<Share*>(scratch + at.shares),
                   .token_at = reinterpret_cast<u32*>(scratch + at.token_at),
                   .position_of = reinterpret_cast<u32*>(scratch + at.position_of)};
    schedule.is_direct ? direct(p, activation, stream) : grouped(p, activation, schedule.most_token_tiles, sms, stream);
  }
}

}  // namespace thinmm::sm90::experts
