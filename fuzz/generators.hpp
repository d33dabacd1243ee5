// RapidCheck generators for the parts of a case. They crowd where kernels break: at and beside tile edges.
// Only this folder's sources include it.
#pragma once

#include <rapidcheck.h>

#include <cstdint>
#include <string>

#include "fuzz/profile.hpp"
#include "reference/case.hpp"

namespace thinmm::fuzz::gen {

// Uniform, both ends included, whatever RapidCheck's size.
rc::Gen<std::int64_t> between(std::int64_t min, std::int64_t max);
rc::Gen<bool> one_in(std::int64_t odds);

rc::Gen<reference::Weights> weights(const Profile& profile);
rc::Gen<reference::Call> call(const Profile& profile, const reference::Weights& weights);
// Bit patterns to plant in these weights.
rc::Gen<reference::Patch> patch(const reference::Weights& weights);

// A whole case of a property in properties.cpp. It does not shrink: shrink.hpp does that better.
rc::Gen<reference::Case> case_of(const std::string& property, const Profile& profile);

}  // namespace thinmm::fuzz::gen
