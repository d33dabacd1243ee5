#pragma once

#include "sm90/parts/compiled.hpp"

namespace thinmm::sm90 {

// clang-format off
inline constexpr Config kWideConfigs[] = {
    // kernel, width, tiles, across, along, split, sets
    {kWide, 16, 1, 1, 1, 1},    {kWide, 32, 1, 1, 1, 1},    {kWide, 64, 1, 1, 1, 1},    {kWide, 128, 1, 1, 1, 1},
    {kWide, 160, 1, 1, 1, 1},   {kWide, 192, 1, 1, 1, 1},   {kWide, 224, 1, 1, 1, 1},   {kWide, 256, 1, 1, 1, 1},
    {kWide, 32, 1, 2, 1, 1},    {kWide, 64, 1, 2, 1, 1},    {kWide, 96, 1, 2, 1, 1},    {kWide, 112, 1, 2, 1, 1},
    {kWide, 128, 1, 2, 1, 1},   {kWide, 144, 1, 2, 1, 1},   {kWide, 160, 1, 2, 1, 1},   {kWide, 176, 1, 2, 1, 1},
    {kWide, 192, 1, 2, 1, 1},   {kWide, 208, 1, 2, 1, 1},   {kWide, 224, 1, 2, 1, 1},   {kWide, 240, 1, 2, 1, 1},
    {kWide, 256, 1, 2, 1, 1},   {kWide, 272, 1, 2, 1, 1},   {kWide, 288, 1, 2, 1, 1},   {kWide, 304, 1, 2, 1, 1},
    {kWide, 320, 1, 2, 1, 1},   {kWide, 336, 1, 2, 1, 1},   {kWide, 352, 1, 2, 1, 1},
    {kWide, 96, 1, 3, 1, 1},    {kWide, 128, 1, 3, 1, 1},   {kWide, 144, 1, 3, 1, 1},   {kWide, 160, 1, 3, 1, 1},
    {kWide, 176, 1, 3, 1, 1},   {kWide, 192, 1, 3, 1, 1},
    {kWide, 128, 1, 2, 1, 1, 2}, {kWide, 144, 1, 2, 1, 1, 2}, {kWide, 176, 1, 2, 1, 1, 2},
    {kWide, 192, 1, 2, 1, 1, 2}, {kWide, 208, 1, 2, 1, 1, 2}, {kWide, 224, 1, 2, 1, 1, 2},
    {kWide, 240, 1, 2, 1, 1, 2}, {kWide, 256, 1, 2, 1, 1, 2},
};
// clang-format on

// Its calls are too long to gain from an ending of their own.
inline constexpr Compiled kWideCompiled{
    .name = "wide", .configs = kWideConfigs, .splits_at_launch = true, .has_endings = false};

}  // namespace thinmm::sm90
