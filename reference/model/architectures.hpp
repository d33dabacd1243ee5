// The models that --model knows, and the reading of one. Every failure is an InputError.
#pragma once

#include <cstdint>
#include <string>

#include "reference/model/part.hpp"

namespace thinmm::reference::model {

inline constexpr std::int64_t kMaxRanks = 1024;

// What one of `ranks` tensor-parallel ranks holds, from a config.json or its folder. No weights are read.
Model read_model(const std::string& path, std::int64_t ranks);

}  // namespace thinmm::reference::model
