// The kernels' entry points. Each takes Params, and whatever else the launcher gives its kind.
#pragma once

#include <array>
#include <utility>

#include "sm90/configs.hpp"
#include "sm90/params.hpp"

namespace thinmm::sm90 {

// Parallel to kConfigs, and then by Ending. Null where that is not compiled, and for the other kinds.
using Entries = std::array<std::array<const void*, kEndings>, kConfigs.size()>;

Entries stream_entries();
Entries packed_entries();
Entries plain_entries();
Entries wide_entries();

template <auto kValue>
using Constant = std::integral_constant<decltype(kValue), kValue>;

// instantiate(index, ending) gives the kernel of kConfigs[index], both being constants.
template <Kernel kKernel, std::size_t kIndex, Ending kEnding, class Instantiate>
const void* entry_at(Instantiate instantiate) {
  if constexpr (kConfigs[kIndex].kernel == kKernel && is_compiled_for(kConfigs[kIndex], kEnding)) {
    return reinterpret_cast<const void*>(instantiate(Constant<kIndex>(), Constant<kEnding>()));
  } else {
    return nullptr;
  }
}

template <Kernel kKernel, class Instantiate>
Entries collect_entries(Instantiate instantiate) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return Entries{
        {{entry_at<kKernel, kIndex, Ending::kAny>(instantiate), entry_at<kKernel, kIndex, Ending::kBf16>(instantiate),
          entry_at<kKernel, kIndex, Ending::kHiLo>(instantiate)}...}};
  }(std::make_index_sequence<kConfigs.size()>());
}

}  // namespace thinmm::sm90
