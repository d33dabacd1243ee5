#include "sm90/kernels.hpp"
#include "sm90/parts/launch.hpp"
#include "sm90/parts/tensor_map.hpp"
#include "sm90/wide/configs.hpp"
#include "sm90/wide/kernel.cuh"

namespace thinmm::sm90 {

static void start_wide(Launch& launch) {
  Params& p = launch.params;
  // As 16-bit values, whatever y's type.
  const std::int64_t halves = std::int64_t{p.out.columns} * p.out.element_bytes() / 2;
  const format::Matrix y{p.out.y, p.m, halves, p.m > 1 ? p.out.pitch / 2 : halves};
  p.out.by_tiles = p.out.by_tiles && is_mappable(y);
  const auto x_map = [&](u32 tokens) { return tensor_map(launch.x, x_box_tokens(launch.config.width, tokens)); };
  launch.start(launch.jobs, p, x_map(p.tiling.cta_tokens),
               x_map(p.m - (launch.jobs.token_jobs - 1) * p.tiling.cta_tokens),
               p.out.by_tiles ? tensor_map(y, kStripTokens) : CUtensorMap{});
}

Binary wide_binary() {
  const auto instantiate = [](auto index, auto /*ending*/) {
    constexpr Config kConfig = kWideConfigs[index];
    return &wide_kernel<kConfig.width, kConfig.across, kConfig.sets>;
  };
  return {collect_entries<kWideCompiled>(instantiate), start_wide};
}

}  // namespace thinmm::sm90
