#include "sm90/entries.hpp"
#include "sm90/packed_kernel.cuh"
#include "sm90/plain_kernel.cuh"

namespace thinmm::sm90 {
namespace {

template <std::size_t kIndex>
struct WgmmaEntry {
  static const void* get() {
    constexpr dispatch::Config kConfig = dispatch::kConfigs[kIndex];
    if constexpr (kConfig.kernel == dispatch::Kernel::kPacked) {
      return reinterpret_cast<const void*>(&packed_kernel<kConfig.width>);
    } else if constexpr (kConfig.kernel == dispatch::Kernel::kPlain) {
      return reinterpret_cast<const void*>(&plain_kernel<kConfig.width>);
    } else {
      return nullptr;
    }
  }
};

}  // namespace

Entries wgmma_entries() { return collect_entries<WgmmaEntry>(kEveryConfig); }

}  // namespace thinmm::sm90
