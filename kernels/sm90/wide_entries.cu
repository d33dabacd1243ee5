#include "sm90/entries.hpp"
#include "sm90/wide_kernel.cuh"

namespace thinmm::sm90 {

Entries wide_entries() {
  return collect_entries<Kernel::kWide>([](auto index, auto /*ending*/) {
    constexpr Config kConfig = kConfigs[index];
    return &wide_kernel<kConfig.width, kConfig.across>;
  });
}

}  // namespace thinmm::sm90
