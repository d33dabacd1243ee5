// From a route and a call to kernel launches.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "plan/card.hpp"
#include "plan/problem.hpp"
#include "plan/route.hpp"
#include "plan/weights.hpp"

namespace thinmm::sm90 {

// Loads the kernels on the current device, sets their attributes once, and fills in card.cluster_sms.
void load_kernels(Card& card);

// Room to realign some rows of an x that the copy engine cannot address.
std::size_t workspace_bytes(std::int64_t k);

struct Launcher {
  const Card& card;
  const Operands& operands;
  const Weights& weights;
  bool f32_output;

  // Any M and any alignment of x and y. False, with nothing enqueued, if the route does not fit.
  [[nodiscard]] bool project(const Route& route, const std::optional<Tail>& tail, const thinmm_call& call,
                             cudaStream_t stream) const;
};

}  // namespace thinmm::sm90
