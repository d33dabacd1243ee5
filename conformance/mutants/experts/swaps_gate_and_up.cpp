// Applies the activation to up.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float gated(float first, float second) const override { return Layer::gated(second, first); }
};

Layer* new_layer() { return new Mutant; }
