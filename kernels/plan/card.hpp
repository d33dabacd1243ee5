// A GPU, or the part of one that a green context has, as far as routes care.
#pragma once

#include <array>
#include <string>

#include "plan/config.hpp"

namespace thinmm {

// Clusters up to this size can be launched on any part of a card.
constexpr int kSplitThatFitsAnywhere = 2;

struct Card {
  std::string name;
  bool hopper = false;
  bool cublaslt = true;  // may be used
  bool is_part = false;
  int sms = 0;
  int shared_bytes = 0;  // the most for one CTA
  double dram_bytes_per_ns = 0;
  // The SMs that clusters of each size can fill; a cluster must lie in one GPC.
  std::array<int, kMaxSplit + 1> cluster_sms{};
};

}  // namespace thinmm
