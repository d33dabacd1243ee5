#include "sm90/kernels.hpp"
#include "sm90/parts/launch.hpp"
#include "sm90/stream/configs.hpp"
#include "sm90/stream/kernel.cuh"

namespace thinmm::sm90 {

Binary stream_binary() {
  const auto instantiate = [](auto index, auto ending) {
    constexpr Config kConfig = kStreamConfigs[index];
    return &stream_kernel<kConfig.width, kConfig.tiles, kConfig.across, kConfig.along, kConfig.split,
                          decltype(ending)::value>;
  };
  return {collect_entries<kStreamCompiled>(instantiate), [](Launch& launch) { launch.start(launch.params); }};
}

}  // namespace thinmm::sm90
