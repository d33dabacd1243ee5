// A GPU, or the part of one that a green context has, as far as routes care.
#pragma once

#include <array>
#include <string>

#include "plan/config.hpp"

namespace thinmm {

// Clusters up to this size can be launched on any part of a card.
constexpr int kSplitThatFitsAnywhere = 2;

// By the size of a cluster, the SMs that such clusters fill. A cluster must lie in one GPC.
using ClusterSms = std::array<int, kMaxSplit + 1>;

// Which SMs are switched off differs from chip to chip, and ranks must take the same routes to get the same bits. So
// no chip is asked: these are the counts of an H200 and an H100 SXM, in proportion for other cards. A chip that has
// fewer clusters only takes longer, as no cluster waits for another.
constexpr ClusterSms cluster_sms_of(int sms) {
  constexpr ClusterSms kOfWholeSxm{0, 132, 132, 117, 120, 110, 102, 105, 120};
  ClusterSms filled{};
  for (int split = 1; split <= kMaxSplit; ++split) {
    filled.at(split) = sms * kOfWholeSxm.at(split) / kOfWholeSxm[1] / split * split;
  }
  return filled;
}

struct Card {
  std::string name;
  bool hopper = false;
  bool cublaslt = true;  // may be used
  bool is_part = false;
  int sms = 0;
  int shared_bytes = 0;  // the most for one CTA
  double dram_bytes_per_ns = 0;
  ClusterSms cluster_sms{};
};

}  // namespace thinmm
