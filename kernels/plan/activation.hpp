// The experts' activations, for host and device alike.
#pragma once

#include <thinmm/experts.h>

#include <cmath>

#include "format/layout.hpp"

namespace thinmm {

THINMM_HOST_DEVICE float times_sigmoid(float value, float argument) {
#ifdef __CUDA_ARCH__
  return __fdividef(value, 1 + __expf(-argument));
#else
  return value / (1 + std::exp(-argument));
#endif
}

THINMM_HOST_DEVICE float activate(thinmm_activation activation, float value) {
  constexpr float kRootOfHalf = 0.70710678F;
  if (activation == THINMM_GELU) return 0.5F * value * (1 + std::erf(value * kRootOfHalf));
  // (1 + tanh(u)) / 2 is the sigmoid of 2u, and u is sqrt(2 / pi) * (value + 0.044715 * value^3).
  constexpr float kLinear = 1.59576912F;
  constexpr float kCubic = kLinear * 0.044715F;
  return times_sigmoid(value, activation == THINMM_SILU ? value : value * (kLinear + kCubic * value * value));
}

}  // namespace thinmm
