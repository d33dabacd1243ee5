#include "sm90/kernels.hpp"
#include "sm90/parts/launch.hpp"
#include "sm90/parts/tensor_map.hpp"
#include "sm90/plain/configs.hpp"
#include "sm90/plain/kernel.cuh"

namespace thinmm::sm90 {

static void start_plain(Launch& launch) {
  launch.start(launch.params, tensor_map(launch.x, launch.params.tiling.cta_tokens),
               tensor_map(launch.plain, launch.config.width),
               is_paired(launch.config) ? order_pairs(launch.jobs) : PairOrder{});
}

Binary plain_binary() {
  const auto instantiate = [](auto index, auto ending) {
    constexpr Config kConfig = kPlainConfigs[index];
    return &plain_kernel<kConfig.width, kConfig.across, kConfig.split, decltype(ending)::value>;
  };
  return {collect_entries<kPlainCompiled>(instantiate), start_plain};
}

}  // namespace thinmm::sm90
