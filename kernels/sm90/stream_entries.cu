#include "sm90/entries.hpp"
#include "sm90/stream_kernel.cuh"

namespace thinmm::sm90 {
namespace {

template <std::size_t kIndex>
struct StreamEntry {
  static const void* get() {
    constexpr dispatch::Config kConfig = dispatch::kConfigs[kIndex];
    if constexpr (kConfig.kernel == dispatch::Kernel::kStream) {
      return reinterpret_cast<const void*>(&stream_kernel<kConfig.width, kConfig.tiles, kConfig.bulk != 0>);
    } else {
      return nullptr;
    }
  }
};

}  // namespace

Entries stream_entries() { return collect_entries<StreamEntry>(kEveryConfig); }

}  // namespace thinmm::sm90
