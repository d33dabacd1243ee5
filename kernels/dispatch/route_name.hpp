// A route's name spells all of it out, so a name alone restores it.
#pragma once

#include <string>
#include <string_view>

#include "plan/route.hpp"

namespace thinmm::dispatch {

// Such as "stream:width=8:tiles=3:along=8". Fields at their default are left out.
std::string name_of(const Route& route);

// Throws an Error that says what is wrong with the name. The route need not be compiled.
Route parse_route(std::string_view name);

}  // namespace thinmm::dispatch
