#include "sm90/entries.hpp"
#include "sm90/packed_kernel.cuh"

namespace thinmm::sm90 {

Entries packed_entries() {
  return collect_entries<Kernel::kPacked>([](auto index, auto ending) {
    constexpr Config kConfig = kConfigs[index];
    return &packed_kernel<kConfig.width, kConfig.across, kConfig.along, kConfig.split, decltype(ending)::value>;
  });
}

}  // namespace thinmm::sm90
