#pragma once

#include "sm90/parts/compiled.hpp"

namespace thinmm::sm90 {

// clang-format off
inline constexpr Config kPlainConfigs[] = {
    // kernel, width, tiles, across, along, split
    {kPlain, 40, 1, 1, 1, 8},   {kPlain, 64, 1, 1, 1, 4},   {kPlain, 64, 1, 1, 1, 2},   {kPlain, 40, 1, 1, 1, 1},
    {kPlain, 56, 1, 1, 1, 1},   {kPlain, 64, 1, 1, 1, 1},   {kPlain, 72, 1, 1, 1, 1},   {kPlain, 96, 1, 1, 1, 1},
    {kPlain, 128, 1, 1, 1, 1},  {kPlain, 160, 1, 1, 1, 1},  {kPlain, 192, 1, 1, 1, 1},  {kPlain, 256, 1, 1, 1, 1},
    {kPlain, 40, 1, 2, 1, 8},   {kPlain, 64, 1, 2, 1, 8},   {kPlain, 64, 1, 2, 1, 4},   {kPlain, 64, 1, 2, 1, 2},
    {kPlain, 64, 1, 2, 1, 1},   {kPlain, 96, 1, 2, 1, 1},   {kPlain, 128, 1, 2, 1, 1},  {kPlain, 192, 1, 2, 1, 1},
    {kPlain, 72, 1, 2, 1, 2},   {kPlain, 128, 1, 2, 1, 8},  {kPlain, 128, 1, 2, 1, 4},  {kPlain, 128, 1, 2, 1, 2},
    {kPlain, 176, 1, 1, 1, 8},  {kPlain, 64, 1, 3, 1, 2},   {kPlain, 64, 1, 3, 1, 1},
};
// clang-format on

inline constexpr Compiled kPlainCompiled{.name = "plain", .configs = kPlainConfigs};

}  // namespace thinmm::sm90
