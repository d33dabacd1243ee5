#pragma once

#include "sm90/parts/compiled.hpp"

namespace thinmm::sm90 {

// clang-format off
inline constexpr Config kPackedConfigs[] = {
    // kernel, width, tiles, across, along, split
    {kPacked, 16, 1, 1, 3, 3},  {kPacked, 16, 1, 1, 3, 2},  {kPacked, 16, 1, 1, 3, 1},
    {kPacked, 32, 1, 1, 4, 8},  {kPacked, 32, 1, 1, 2, 4},  {kPacked, 32, 1, 1, 2, 3},  {kPacked, 32, 1, 1, 3, 3},
    {kPacked, 32, 1, 1, 2, 2},  {kPacked, 32, 1, 1, 3, 2},  {kPacked, 32, 1, 1, 2, 1},  {kPacked, 32, 1, 1, 3, 1},
    {kPacked, 32, 1, 2, 2, 1},  {kPacked, 32, 1, 2, 2, 2},  {kPacked, 32, 1, 3, 1, 1},  {kPacked, 32, 1, 4, 1, 1},
    {kPacked, 64, 1, 1, 2, 8},  {kPacked, 64, 1, 1, 2, 4},  {kPacked, 64, 1, 1, 2, 3},  {kPacked, 64, 1, 1, 2, 2},
    {kPacked, 64, 1, 1, 2, 1},  {kPacked, 64, 1, 2, 1, 1},  {kPacked, 64, 1, 3, 1, 1},  {kPacked, 64, 1, 2, 1, 3},
    {kPacked, 64, 1, 3, 1, 2},
    {kPacked, 96, 1, 1, 2, 3},  {kPacked, 96, 1, 1, 2, 2},  {kPacked, 96, 1, 1, 2, 1},  {kPacked, 96, 1, 2, 1, 1},
    {kPacked, 96, 1, 2, 1, 3},
    {kPacked, 128, 1, 1, 2, 8}, {kPacked, 128, 1, 1, 2, 4}, {kPacked, 128, 1, 1, 2, 3}, {kPacked, 128, 1, 1, 2, 2},
    {kPacked, 128, 1, 1, 2, 1}, {kPacked, 128, 1, 2, 1, 2}, {kPacked, 128, 1, 2, 1, 1}, {kPacked, 128, 1, 2, 1, 3},
};
// clang-format on

inline constexpr Compiled kPackedCompiled{.name = "packed", .configs = kPackedConfigs};

}  // namespace thinmm::sm90
