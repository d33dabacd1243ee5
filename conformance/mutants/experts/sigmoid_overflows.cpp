// Computes the sigmoid as a quotient of two exponentials, which overflow.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float activate(float gate) const override {
    const float power = __builtin_expf(gate);
    return layer.activation == THINMM_SILU ? gate * (power / (1 + power)) : Layer::activate(gate);
  }
};

Layer* new_layer() { return new Mutant; }
