#pragma once

#include "plan/kind.hpp"

namespace thinmm::dispatch {

// The one order of summation of a batch-invariant plan, for every M and on any part of the card.
Summation best_single_summation(const Card& card, const Operands& operands);

}  // namespace thinmm::dispatch
