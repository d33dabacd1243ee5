#include "sm90/kernels.hpp"
#include "sm90/packed/configs.hpp"
#include "sm90/packed/kernel.cuh"
#include "sm90/parts/launch.hpp"
#include "sm90/parts/tensor_map.hpp"

namespace thinmm::sm90 {

Binary packed_binary() {
  const auto instantiate = [](auto index, auto ending) {
    constexpr Config kConfig = kPackedConfigs[index];
    return &packed_kernel<kConfig.width, kConfig.across, kConfig.along, kConfig.split, decltype(ending)::value>;
  };
  return {collect_entries<kPackedCompiled>(instantiate),
          [](Launch& launch) { launch.start(launch.params, tensor_map(launch.x, launch.params.tiling.cta_tokens)); }};
}

}  // namespace thinmm::sm90
