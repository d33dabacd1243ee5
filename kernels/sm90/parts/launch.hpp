// Between the launcher and a kernel's own launch.cu, which knows its instantiations and its arguments.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "cuda/runtime.hpp"
#include "format/bf16.hpp"
#include "sm90/parts/compiled.hpp"

namespace thinmm::sm90 {

struct Launch {
  Config config;
  Params params;
  JobGrid jobs;
  format::Matrix x;
  format::Matrix plain;
  const void* entry;
  cudaLaunchConfig_t cuda;

  template <class... Arguments>
  void start(const Arguments&... arguments) const {
    std::array pointers{const_cast<void*>(static_cast<const void*>(&arguments))...};
    gpu::check(cudaLaunchKernelExC(&cuda, entry, pointers.data()), "launching the projection");
  }
};

// By configuration, and then by Ending. Null where that is not built.
using Entries = std::vector<std::array<const void*, kEndings>>;

struct Binary {
  Entries entries;
  void (*start)(Launch&);
};

// instantiate(index, ending) gives the kernel of that configuration, both being integral constants.
template <const Compiled& kCompiled, std::size_t kIndex, Ending kEnding, class Instantiate>
const void* entry_at(Instantiate instantiate) {
  if constexpr (kCompiled.is_built(kCompiled.configs[kIndex]) && kCompiled.has(kCompiled.configs[kIndex], kEnding)) {
    return reinterpret_cast<const void*>(
        instantiate(std::integral_constant<std::size_t, kIndex>(), std::integral_constant<Ending, kEnding>()));
  } else {
    return nullptr;
  }
}

template <const Compiled& kCompiled, class Instantiate>
Entries collect_entries(Instantiate instantiate) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return Entries{{entry_at<kCompiled, kIndex, Ending::kAny>(instantiate),
                    entry_at<kCompiled, kIndex, Ending::kBf16>(instantiate),
                    entry_at<kCompiled, kIndex, Ending::kHiLo>(instantiate)}...};
  }(std::make_index_sequence<kCompiled.configs.size()>());
}

}  // namespace thinmm::sm90
