#include "sm90/entries.hpp"
#include "sm90/stream_kernel.cuh"

namespace thinmm::sm90 {

Entries stream_entries() {
  return collect_entries<Kernel::kStream>([](auto index, auto ending) {
    constexpr Config kConfig = kConfigs[index];
    return &stream_kernel<kConfig.width, kConfig.tiles, kConfig.across, kConfig.along, kConfig.split,
                          decltype(ending)::value>;
  });
}

}  // namespace thinmm::sm90
