// What the dispatcher is told about the GPU that a call runs on.
#pragma once

#include "plan/card.hpp"

namespace thinmm::api {

// The whole card, in any context. Also loads our kernels on that device, which must be current: loading one later
// could synchronise.
const Card& card_of(int device);

Card part_of(const Card& whole, int sms);

}  // namespace thinmm::api
