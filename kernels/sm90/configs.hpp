// The one list of compiled Hopper kernels. The instantiations, the dispatcher, the tuner and the tests all read it.
#pragma once

#include <array>

#include "plan/config.hpp"
#include "sm90/params.hpp"

namespace thinmm::sm90 {

// Between them, each width's CTAs fill most of the SMs for any number of rows.
constexpr std::array kConfigs = [] {
  using enum Kernel;
  // clang-format off
  return std::to_array<Config>({
      // kernel, width, tiles, across, along, split
      {kStream, 8, 1, 1, 8, 4},   {kStream, 8, 1, 1, 16, 2},  {kStream, 8, 1, 1, 16, 1},  {kStream, 8, 2, 1, 12, 1},
      {kStream, 8, 2, 1, 4, 1},   {kStream, 8, 3, 1, 8, 1},   {kStream, 8, 1, 3, 8, 1},   {kStream, 8, 2, 2, 8, 1},
      {kStream, 8, 1, 4, 4, 1},   {kStream, 8, 1, 5, 4, 1},   {kStream, 8, 2, 3, 4, 1},   {kStream, 8, 2, 4, 4, 1},
      {kStream, 8, 2, 6, 2, 1},   {kStream, 8, 2, 8, 2, 1},   {kStream, 8, 2, 12, 1, 1},  {kStream, 8, 2, 14, 1, 1},
      {kStream, 8, 2, 8, 1, 1},
      {kStream, 16, 1, 1, 8, 4},  {kStream, 16, 2, 1, 11, 3}, {kStream, 16, 1, 1, 16, 1}, {kStream, 16, 2, 1, 12, 1},
      {kStream, 16, 3, 1, 8, 1},  {kStream, 16, 4, 1, 8, 1},  {kStream, 16, 2, 2, 8, 1},  {kStream, 16, 2, 3, 4, 1},
      {kStream, 16, 2, 4, 4, 1},  {kStream, 16, 2, 6, 2, 1},  {kStream, 16, 2, 8, 2, 1},  {kStream, 16, 2, 14, 1, 1},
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
      {kPlain, 40, 1, 1, 1, 8},   {kPlain, 64, 1, 1, 1, 4},   {kPlain, 64, 1, 1, 1, 2},   {kPlain, 40, 1, 1, 1, 1},
      {kPlain, 56, 1, 1, 1, 1},   {kPlain, 64, 1, 1, 1, 1},   {kPlain, 72, 1, 1, 1, 1},   {kPlain, 96, 1, 1, 1, 1},
      {kPlain, 128, 1, 1, 1, 1},  {kPlain, 160, 1, 1, 1, 1},  {kPlain, 192, 1, 1, 1, 1},  {kPlain, 256, 1, 1, 1, 1},
      {kPlain, 40, 1, 2, 1, 8},   {kPlain, 64, 1, 2, 1, 8},   {kPlain, 64, 1, 2, 1, 4},   {kPlain, 64, 1, 2, 1, 2},
      {kPlain, 64, 1, 2, 1, 1},   {kPlain, 96, 1, 2, 1, 1},   {kPlain, 128, 1, 2, 1, 1},  {kPlain, 192, 1, 2, 1, 1},
      {kPlain, 72, 1, 2, 1, 2},   {kPlain, 128, 1, 2, 1, 8},  {kPlain, 128, 1, 2, 1, 4},  {kPlain, 128, 1, 2, 1, 2},
      {kPlain, 176, 1, 1, 1, 8},  {kPlain, 64, 1, 3, 1, 2},   {kPlain, 64, 1, 3, 1, 1},
      {kWide, 16, 1, 1, 1, 1},    {kWide, 32, 1, 1, 1, 1},    {kWide, 64, 1, 1, 1, 1},    {kWide, 128, 1, 1, 1, 1},
      {kWide, 160, 1, 1, 1, 1},   {kWide, 192, 1, 1, 1, 1},   {kWide, 224, 1, 1, 1, 1},   {kWide, 256, 1, 1, 1, 1},
      {kWide, 32, 1, 2, 1, 1},    {kWide, 64, 1, 2, 1, 1},    {kWide, 96, 1, 2, 1, 1},    {kWide, 112, 1, 2, 1, 1},
      {kWide, 128, 1, 2, 1, 1},   {kWide, 144, 1, 2, 1, 1},   {kWide, 160, 1, 2, 1, 1},   {kWide, 176, 1, 2, 1, 1},
      {kWide, 192, 1, 2, 1, 1},   {kWide, 208, 1, 2, 1, 1},   {kWide, 224, 1, 2, 1, 1},   {kWide, 240, 1, 2, 1, 1},
      {kWide, 256, 1, 2, 1, 1},   {kWide, 272, 1, 2, 1, 1},   {kWide, 288, 1, 2, 1, 1},   {kWide, 304, 1, 2, 1, 1},
      {kWide, 320, 1, 2, 1, 1},   {kWide, 336, 1, 2, 1, 1},   {kWide, 352, 1, 2, 1, 1},
      {kWide, 96, 1, 3, 1, 1},    {kWide, 128, 1, 3, 1, 1},   {kWide, 144, 1, 3, 1, 1},   {kWide, 160, 1, 3, 1, 1},
      {kWide, 176, 1, 3, 1, 1},   {kWide, 192, 1, 3, 1, 1},
  });
  // clang-format on
}();

// The wide kernel's calls are too long to gain from an ending of their own. FP32 weights are a router's, whose few rows
// fill the card only with K shared out widely.
constexpr bool is_compiled_for(const Config& config, Ending ending) {
  if (ending == Ending::kAny) return true;
  return config.kernel != Kernel::kWide && (ending == Ending::kBf16 || config.split >= 4 || config.along >= 16);
}

}  // namespace thinmm::sm90
