// The kernels' entry points. Each takes Params, then the tensor maps of x and of W as far as it uses them.
#pragma once

#include <array>
#include <utility>

#include "dispatch/configs.hpp"

namespace thinmm::sm90 {

// Parallel to dispatch::kConfigs, and null for the configurations of another file's kernels.
using Entries = std::array<const void*, dispatch::kConfigs.size()>;

Entries stream_entries();
Entries wgmma_entries();

// Entry<i>::get() instantiates the kernel of kConfigs[i].
template <template <std::size_t> class Entry, std::size_t... kIndex>
Entries collect_entries(std::index_sequence<kIndex...> /*all*/) {
  return Entries{Entry<kIndex>::get()...};
}

constexpr std::make_index_sequence<dispatch::kConfigs.size()> kEveryConfig;

}  // namespace thinmm::sm90
