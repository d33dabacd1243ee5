// The tuning table that the user gave, through thinmm_load_table or THINMM_TABLE.
#pragma once

#include <memory>

#include "dispatch/table.hpp"

namespace thinmm::device {

// Null if there is none for this card.
std::shared_ptr<const dispatch::Table> user_table(const dispatch::Card& card);

}  // namespace thinmm::device
