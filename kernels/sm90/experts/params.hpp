// The argument of all the experts' kernels. A slot is one token's choice of one expert, and h is act(gate) * up.
#pragma once

#include "sm90/experts/schedule.hpp"

namespace thinmm::sm90::experts {

constexpr std::uint32_t kNoPosition = ~0U;

struct Params {
  const std::uint32_t* ids = nullptr;  // unsigned, so that one comparison rules out both ends
  const float* weights = nullptr;
  const char* x = nullptr;
  char* y = nullptr;
  std::uint32_t x_pitch = 0;  // bytes, like the next
  std::uint32_t y_pitch = 0;
  std::uint32_t top_k = 0;
  std::uint32_t slots = 0;
  format::PackedExperts layer;

  char* h = nullptr;  // BF16, in an order that the route chooses

  // The direct route's.
  std::uint32_t group_tokens = 0;
  std::uint32_t down_stages_inverse = 0;  // 2^31 / the stages of down, rounded up

  // The rest is the grouped route's.
  std::uint32_t tile_tokens = 0;
  Phase gate_up;
  Phase down;
  char* sorted_x = nullptr;  // in the order of h
  char* parts = nullptr;     // BF16 [part of K][position][hidden]
  Counters* counters = nullptr;
  std::uint32_t* finished = nullptr;  // by token tile: its jobs of gate and up that have stored their h
  Share* shares = nullptr;            // by token tile
  std::uint32_t* token_at = nullptr;
  std::uint32_t* position_of = nullptr;  // by slot
};

}  // namespace thinmm::sm90::experts
