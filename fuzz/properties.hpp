// The properties. Each is stated as a random case, so one runner, one shrinker and one file format serve them all.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fuzz/profile.hpp"
#include "reference/case.hpp"

namespace thinmm::fuzz {

std::vector<std::string> property_names();

// Those that the candidate's form and the level leave room for.
std::vector<std::string> properties_for(const Profile& profile);

// A function of its arguments alone. Cases grow with the index, and start small again every hundred.
reference::Case generate(const std::string& property, const Profile& profile, std::uint64_t seed, std::uint64_t index);

}  // namespace thinmm::fuzz
