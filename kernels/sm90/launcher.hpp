// From a route and a call to kernel launches.
#pragma once

#include <cuda_runtime_api.h>

#include "dispatch/problem.hpp"
#include "dispatch/route.hpp"
#include "plan/weights.hpp"

namespace thinmm::sm90 {

// Loads the kernels on the current device, sets their attributes once, and fills in card.cluster_sms.
void load_kernels(dispatch::Card& card);

// Room to realign some rows of an x that the copy engine cannot address.
std::size_t workspace_bytes(std::int64_t k);

struct Launcher {
  const dispatch::Card& card;
  const dispatch::Operands& operands;
  const Weights& weights;
  bool f32_output;

  // Any M and any alignment of x and y. Throws THINMM_UNSUPPORTED, before any launch, if the route does not fit.
  void project(const dispatch::Route& route, const thinmm_call& call, cudaStream_t stream) const;
};

}  // namespace thinmm::sm90
