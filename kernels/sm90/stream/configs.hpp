#pragma once

#include "sm90/parts/compiled.hpp"

namespace thinmm::sm90 {

// Between them, each width's CTAs fill most of the SMs for any number of rows.
// clang-format off
inline constexpr Config kStreamConfigs[] = {
    // kernel, width, tiles, across, along, split
    {kStream, 8, 1, 1, 8, 4},   {kStream, 8, 1, 1, 16, 2},  {kStream, 8, 1, 1, 16, 1},  {kStream, 8, 2, 1, 12, 1},
    {kStream, 8, 2, 1, 4, 1},   {kStream, 8, 3, 1, 8, 1},   {kStream, 8, 1, 3, 8, 1},   {kStream, 8, 2, 2, 8, 1},
    {kStream, 8, 1, 4, 4, 1},   {kStream, 8, 1, 5, 4, 1},   {kStream, 8, 2, 3, 4, 1},   {kStream, 8, 2, 4, 4, 1},
    {kStream, 8, 2, 6, 2, 1},   {kStream, 8, 2, 8, 2, 1},   {kStream, 8, 2, 12, 1, 1},  {kStream, 8, 2, 14, 1, 1},
    {kStream, 8, 2, 8, 1, 1},
    {kStream, 16, 1, 1, 8, 4},  {kStream, 16, 2, 1, 11, 3}, {kStream, 16, 1, 1, 16, 1}, {kStream, 16, 2, 1, 12, 1},
    {kStream, 16, 3, 1, 8, 1},  {kStream, 16, 4, 1, 8, 1},  {kStream, 16, 2, 2, 8, 1},  {kStream, 16, 2, 3, 4, 1},
    {kStream, 16, 2, 4, 4, 1},  {kStream, 16, 2, 6, 2, 1},  {kStream, 16, 2, 8, 2, 1},  {kStream, 16, 2, 14, 1, 1},
};
// clang-format on

inline constexpr Compiled kStreamCompiled{.name = "stream", .configs = kStreamConfigs};

}  // namespace thinmm::sm90
