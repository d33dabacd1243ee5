#include "sm90/experts/launch.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/launch.cuh"
#include "sm90/experts/combine.cuh"
#include "sm90/experts/direct.cuh"
#include "sm90/experts/grouped.cuh"
#include "sm90/experts/sort.cuh"

namespace thinmm::sm90::experts {
namespace {

auto* grouped_kernel(thinmm_activation activation) {
  return std::array{grouped_products<THINMM_SILU>, grouped_products<THINMM_GELU>, grouped_products<THINMM_GELU_TANH>}
      .at(activation);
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

// Warps share out a CTA's items. Together they should fill a whole card once: fewer keep too few loads in flight, and
// more leave a second wave.
dim3 direct_block(dim3 grid, u32 items, u32 least_warps, u32 most_warps) {
  constexpr u32 kWarpsOfACard = 4096;
  const u32 warps = std::clamp(std::bit_floor(kWarpsOfACard / (grid.x * grid.y * grid.z)), least_warps, most_warps);
  return {kWarp, ceil_div(items, ceil_div(items, warps))};
}

void launch_direct(const Params& p, thinmm_activation activation, cudaStream_t stream) {
  const format::ExpertPart& gate = p.layer.part(ExpertMatrix::kGate);
  const format::ExpertPart& down = p.layer.part(ExpertMatrix::kDown);
  const u32 tokens = p.slots / p.top_k;
  const dim3 h_grid(gate.row_tiles, p.top_k, tokens);
  const dim3 y_grid(ceil_div(down.row_tiles, 2U), tokens);
  start(direct_gate_up, {h_grid, direct_block(h_grid, gate.k_blocks, 4, 16), 0, stream}, p, activation);
  start(direct_down, {y_grid, direct_block(y_grid, p.top_k * down.k_blocks, 16, kMostDirectWarps), 0, stream}, p);
}

void launch_grouped(const Params& p, thinmm_activation activation, int sms, cudaStream_t stream) {
  constexpr u32 kSlotsOfASorter = 2048;
  constexpr u32 kMostSorters = 16;
  const u32 sorters = std::min(std::bit_ceil(ceil_div(p.slots, kSlotsOfASorter)), kMostSorters);
  start(sort_slots, {sorters, kSortThreads, 0, stream}, p);
  start(grouped_kernel(activation), {static_cast<u32>(sms), kGroupedThreads, kGroupedSharedBytes, stream}, p);
  const dim3 chunks(p.slots / p.top_k, ceil_div<u32>(p.layer.hidden, kCombineThreads * kChunkColumns));
  start(combine_slots, {chunks, kCombineThreads, 0, stream}, p);
}

}  // namespace

void load_kernels(thinmm_activation activation) {
  gpu::load_kernel(direct_gate_up);
  gpu::load_kernel(direct_down);
  gpu::load_kernel(sort_slots);
  gpu::load_kernel(combine_slots);
  gpu::check(cudaFuncSetAttribute(grouped_kernel(activation), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  kGroupedSharedBytes),
             "loading the experts' kernels");
}

void launch(const format::PackedExperts& layer, thinmm_activation activation, const Schedule& schedule,
            const thinmm_experts_call& call, int sms, cudaStream_t stream) {
  constexpr std::int64_t kValueBytes = sizeof(std::uint16_t);
  char* const scratch = static_cast<char*>(call.workspace);
  const ScratchLayout& at = schedule.scratch;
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
                   .gate_up = schedule.gate_up,
                   .down = schedule.down,
                   .parts = scratch + at.parts,
                   .counters = reinterpret_cast<Counters*>(scratch + at.counters),
                   .finished = reinterpret_cast<u32*>(scratch + at.finished),
                   .shares = reinterpret_cast<Share*>(scratch + at.shares),
                   .token_at = reinterpret_cast<u32*>(scratch + at.token_at),
                   .position_of = reinterpret_cast<u32*>(scratch + at.position_of)};
    schedule.is_direct ? launch_direct(p, activation, stream) : launch_grouped(p, activation, sms, stream);
  }
}

}  // namespace thinmm::sm90::experts
