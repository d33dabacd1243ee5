// The tuning table that the user gave, through thinmm_load_table or THINMM_TABLE.
#pragma once

#include <memory>

#include "dispatch/table.hpp"

namespace thinmm::api {

// Null if there is none for this card.
std::shared_ptr<const dispatch::Table> user_table(const Card& card);

}  // namespace thinmm::api
