#include "sm90/entries.hpp"
#include "sm90/plain_kernel.cuh"

namespace thinmm::sm90 {

Entries plain_entries() {
  return collect_entries<Kernel::kPlain>([](auto index, auto ending) {
    constexpr Config kConfig = kConfigs[index];
    return &plain_kernel<kConfig.width, kConfig.across, kConfig.split, decltype(ending)::value>;
  });
}

}  // namespace thinmm::sm90
